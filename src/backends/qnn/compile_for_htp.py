"""Compiles a result for Qualcomm's HTP through ONNX Runtime, and runs it on the simulator that comes with that."""

import importlib
from typing import Any

from compiler_exchange import MODEL, Feed, serve

# The first Snapdragon with each version of the HTP, by Qualcomm's number. The provider's own default is v68.
SOC_MODELS = {"v68": "0", "v69": "36", "v73": "43", "v75": "57", "v79": "69", "v81": "87"}


class Htp:
    def __init__(self) -> None:
        self.plugin = importlib.import_module("onnxruntime_qnn")
        self.runtime = importlib.import_module("onnxruntime")
        self.runtime.register_execution_provider_library(self.plugin.EP_NAME, self.plugin.get_library_path())
        self.title = f"onnxruntime-qnn {self.plugin.__version__}"
        self.chip = "v68"

    def choose(self, chip: str) -> None:
        self.chip = chip.lower() or self.chip
        if self.chip not in SOC_MODELS:
            raise ValueError(f"the versions of the HTP are {', '.join(SOC_MODELS)}")

    def build(self, shapes: dict[str, list[int]]) -> list[str]:
        options = self.runtime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        devices = [each for each in self.runtime.get_ep_devices() if each.ep_name == self.plugin.EP_NAME]
        settings = {
            "backend_path": self.plugin.get_qnn_htp_path(),
            "soc_model": SOC_MODELS[self.chip],
            "offload_graph_io_quantization": "0",
        }
        options.add_provider_for_devices(devices, settings)
        # Otherwise a model that the provider fails on would quietly be loaded for the CPU.
        self.session = self.runtime.InferenceSession(MODEL, options, enable_fallback=False)
        parts = self.session.get_provider_graph_assignment_info()
        nodes = [node for part in parts if part.ep_name != self.plugin.EP_NAME for node in part.get_nodes()]
        nodes.sort(key=lambda node: node.op_type.endswith("uantizeLinear"))
        return [f"{node.name} ({node.op_type})" for node in nodes]

    def run(self, feed: Feed) -> list[Any]:
        return list(self.session.run(None, feed))


if __name__ == "__main__":
    serve(Htp)
