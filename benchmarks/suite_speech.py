"""A speech recogniser's folder, beside ONNX Runtime's dynamic quantizer: size, changed words and speed."""

from bench import Bench, Row, Tool, megabytes

_TOOLS = (Tool("octile default", (), output="folder"), Tool("ort-dynamic-folder", takes_data=False, output="folder"))


def speech(bench: Bench, case: str) -> list[Row]:
    model, material = bench.stock.model(case), bench.stock.material(case)
    results = [bench.run(tool, case, bench.count(case), model, material.calibration) for tool in bench.wanted(*_TOOLS)]
    rows = {made: made.row() | {"float_mb": megabytes(model)} for made in results}
    if working := [made for made in results if not made.cost.failure]:
        evaluation = bench.evaluate(case, model, [made.path for made in working], "--data", material.validation)
        for made, each in zip(working, evaluation["transcripts"], strict=True):
            rows[made] |= {"word_errors": each["errors"], "words": each["length"], "speedup": each["speedup"]}
    return list(rows.values())
