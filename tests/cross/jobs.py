"""The jobs whose results must be the same on every platform. Usage: jobs.py JOB

It runs in a folder with resnet18.onnx, photos/ and crops.npy, on whichever octile its Python has, and writes JOB.onnx.
"""

import json
import shutil
import subprocess
import sys
import sysconfig

from console import run_on_console

COMMAND = shutil.which("octile", path=sysconfig.get_path("scripts"))
PHOTOS = ["--data", "photos", "--preprocess", "imagenet"]


def run(subcommand, *words):
    done = subprocess.run([COMMAND, subcommand, "resnet18.onnx", *words, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def onnxruntime(output):
    run("quantize", *PHOTOS, "-o", output)


def openvino(output):
    run("quantize", *PHOTOS, "--target", "openvino", "-o", output.replace(".onnx", ".xml"))


def entropy_table(output):
    run("table", *PHOTOS, "--method", "entropy", "-o", "entropy.cache")
    run("quantize", "--ranges", "entropy.cache", "--target", "tensorrt", "--no-verify", "-o", output)


def weights4(output):
    run("quantize", *PHOTOS, "--mode", "weights4", "-o", output)


def nncf(output):
    import numpy as np
    import onnx

    from octile.compat import nncf

    samples = nncf.Dataset((crop for crop in np.load("crops.npy")), lambda crop: {"image": crop})
    onnx.save(nncf.quantize(onnx.load("resnet18.onnx"), samples), output)


def resumed(output):
    # The list names each photo many times, so that the pass lasts until a checkpoint is due.
    words = ["--data", "often.txt", "--samples", "all", "--preprocess", "imagenet", "--effort", "quick", "-o", output]
    command = [COMMAND, "quantize", "resnet18.onnx", *words, "--threads", "1"]
    assert run_on_console(command, ".", ctrl_c_once_exists=f"{output}.checkpoint")["code"] == 130
    assert any(note.startswith("resumed after") for note in run("quantize", *words, "--resume")["notes"])


JOBS = {job.__name__: job for job in (onnxruntime, openvino, entropy_table, weights4, nncf, resumed)}

if __name__ == "__main__":
    JOBS[sys.argv[1]](f"{sys.argv[1]}.onnx")
