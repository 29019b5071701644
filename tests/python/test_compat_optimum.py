"""The real Optimum's ORTQuantizer on MiniLM, static and dynamic, with ONNX Runtime's quantizer and with octile."""

import json
import sys
from pathlib import Path

import checks
import onnx
import pretrained
import pytest
from drop_ins import activation_grids, interface
from huggingface_hub import hf_hub_download
from test_real_folders import EXPORTERS, exporters_python, needs_exporters

import octile
import octile_launcher


@needs_exporters
def test_ort_quantizer(tmp_path):
    if not Path(EXPORTERS, "lib", "python{}.{}".format(*sys.version_info)).is_dir():
        pytest.skip("the exporters' Python is of another version than the one that octile was built for")
    for folder in ("packages", "float"):
        (tmp_path / folder).mkdir()
    for package in (octile, octile_launcher):  # only these, so that Optimum keeps its own dependencies
        (tmp_path / "packages" / package.__name__).symlink_to(Path(package.__file__).parent)
    onnx.save(model := pretrained.minilm(), tmp_path / "float/model.onnx")
    (tmp_path / "float/config.json").symlink_to(hf_hub_download(pretrained.MINILM, "config.json"))
    feeds = pretrained.passages(32)
    rows = [{name: array[0].tolist() for name, array in feed.items()} for feed in feeds[:24]]
    (tmp_path / "feeds.json").write_text(json.dumps(rows))
    exporters_python(Path(__file__).with_name("optimum_runs.py"), tmp_path, PYTHONPATH=str(tmp_path / "packages"))

    for mode in ("dynamic", "static"):
        folders = [tmp_path / tool / mode for tool in ("real", "octile")]
        real_files, files = ({each.name: each for each in folder.iterdir()} for folder in folders)
        assert files.keys() == real_files.keys()
        assert files["ort_config.json"].read_text() == real_files["ort_config.json"].read_text()
        real, own = (onnx.load(folder / "model_quantized.onnx") for folder in folders)
        real_sqnr, sqnr = (checks.worst_db(model, each, feeds[24:]) for each in (real, own))
        print(f"{mode}: {real.ByteSize():,} bytes and {real_sqnr:.1f} dB; octile {own.ByteSize():,} and {sqnr:.1f}")
        assert "octile.decisions" in [each.key for each in own.metadata_props]
        assert interface(own) == interface(real)
        assert own.ByteSize() < 1.05 * real.ByteSize()
        assert sqnr > real_sqnr - 1.5
        assert len(checks.nodes_of(checks.optimised(own), *checks.INTEGER_KERNELS)) >= 24
        types = [{zero_point.dtype for _, zero_point in activation_grids(each).values()} for each in (real, own)]
        assert types[0] == types[1]
