"""Runs one of Olive's passes: olive_pass.py MODEL SAMPLES.npy PASS PROVIDER SETTINGS_AS_JSON."""

import json
import sys

import numpy as np
import torch
from olive.data.config import DataComponentConfig, DataConfig
from olive.data.registry import Registry
from olive.hardware import AcceleratorSpec
from olive.model import ONNXModelHandler
from olive.package_config import OlivePackageConfig
from olive.passes.olive_pass import create_pass_from_dict

model, samples, name, provider, settings = sys.argv[1:]


@Registry.register_dataset()
def photos():
    return [({"image": torch.from_numpy(each)}, 0) for each in np.load(samples)]


def agreement(candidate, loader):
    """The share of samples on which the float model's first class stays first."""
    import onnxruntime

    sessions = [onnxruntime.InferenceSession(each) for each in (model, candidate.SerializeToString())]
    firsts = [[each.run(None, to_feed(item))[0].argmax() for each in sessions] for item in loader]
    return float(np.mean([a == b for a, b in firsts]))


def to_feed(item):
    return {"image": item[0]["image"].numpy()}


config = json.loads(settings)
if config.pop("data", False):
    config["data_config"] = DataConfig(name="photos", load_dataset_config=DataComponentConfig(type="photos"))
if name.startswith("OpenVINOQuantization"):
    config["transform_fn"] = to_feed
if name.endswith("WithAccuracy"):
    config["validation_func"] = agreement
kind = OlivePackageConfig.load_default_config().import_pass_module(name)
device = AcceleratorSpec("npu" if provider.startswith("QNN") else "cpu", provider)
print(create_pass_from_dict(kind, config, True, device).run(ONNXModelHandler(model), "out").model_path)
