"""Builds an engine with TensorRT where that has a GPU, and otherwise with TensorRT-RTX, which needs none."""

import importlib
from typing import Any

from compiler_exchange import MODEL, Feed, serve

PACKAGES = {"tensorrt": "TensorRT", "tensorrt_rtx": "TensorRT-RTX", "tensorrt_rtx_bindings": "TensorRT-RTX"}


class Engine:
    def __init__(self, package: str) -> None:
        self.trt = trt = importlib.import_module(package)
        self.title = f"{PACKAGES[package]} {trt.__version__}"
        self.chip = ""
        self.errors: list[str] = []
        errors = self.errors

        class Logger(trt.ILogger):  # type: ignore[name-defined, misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(trt.ILogger.Severity.ERROR):
                    errors.append(message)

        self.logger = Logger()
        self.builder = trt.Builder(self.logger)

    def choose(self, chip: str) -> None:
        """The builder chooses the GPUs."""

    def build(self, shapes: dict[str, list[int]]) -> list[str]:
        network = self.builder.create_network(1 << int(self.trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = self.trt.OnnxParser(network, self.logger)
        if not parser.parse_from_file(MODEL):
            raise RuntimeError(parser.get_error(0) if parser.num_errors else " ".join(self.errors))
        config = self.builder.create_builder_config()
        inputs = [network.get_input(index) for index in range(network.num_inputs)]
        if open_names := [each.name for each in inputs if -1 in tuple(each.shape)]:
            profile = self.builder.create_optimization_profile()
            for name in open_names:
                profile.set_shape(name, shapes[name], shapes[name], shapes[name])
            config.add_optimization_profile(profile)
        self.errors.clear()
        if self.builder.build_serialized_network(network, config) is None:
            raise RuntimeError(" ".join(self.errors[:2]))
        return []

    def run(self, feed: Feed) -> list[Any]:
        raise RuntimeError("TensorRT has no simulator")


def first_that_loads() -> Engine:
    failures = []
    for package in PACKAGES:
        try:
            return Engine(package)
        except (ImportError, OSError, TypeError) as error:  # without a GPU, making a builder is a TypeError
            failures.append(str(error))
    raise ImportError(failures[0])


if __name__ == "__main__":
    serve(first_that_loads)
