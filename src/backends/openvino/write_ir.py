"""Converts MODEL.onnx to MODEL.xml and its .bin. Without arguments, only checks that OpenVINO loads."""

import importlib
import sys
from types import ModuleType

MISSING_PACKAGE = 3


def import_core() -> ModuleType:
    """The package without its model converter, which would send telemetry. None makes an import fail."""
    for name in ("openvino.tools", "openvino.tools.ovc", "openvino_telemetry"):
        sys.modules[name] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


def main(paths: list[str]) -> int:
    try:
        core = import_core()
    except ImportError as error:
        print(error)
        return MISSING_PACKAGE
    if paths:
        source, xml = paths
        try:
            core.save_model(core.Core().read_model(source), xml, compress_to_fp16=False)
        except Exception as error:  # the front ends' errors have no narrower base in common
            print(error)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
