"""`quant_pre_process` as a command: python -m octile.compat.onnxruntime.preprocess --input FILE --output FILE."""

import argparse
import inspect

from octile._errors import OctileError
from octile.compat.onnxruntime.shape_inference import quant_pre_process

__all__ = ["quant_pre_process"]


def main() -> None:
    parser = argparse.ArgumentParser(description=quant_pre_process.__doc__)
    parser.add_argument("--input", required=True, dest="input_model")
    parser.add_argument("--output", required=True, dest="output_model_path")
    for name, parameter in list(inspect.signature(quant_pre_process).parameters.items())[2:-1]:
        if name.startswith("skip_"):  # ONNX Runtime's command wants a value after these
            parser.add_argument(f"--{name}", nargs="?", const=True, default=False, type=bool)
        elif parameter.default is False:
            parser.add_argument(f"--{name}", action="store_true")
        else:
            parser.add_argument(f"--{name}", default=parameter.default, type=str if parameter.default is None else int)
    try:
        quant_pre_process(**vars(parser.parse_args()))
    except OctileError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
