"""The lint that holds each folder of src/ to those that it builds on."""

import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("plan/scopes/a.cc", "base/fail.h", True),
        ("plan/a.h", "octile/plan.h", True),
        ("plan/a.cc", "refine/steps.h", False),
        ("backends/list.cc", "backends/openvino/runner.h", True),
        ("backends/kendryte/a.cc", "backends/openvino/runner.h", False),
        ("verify/a.cc", "backends/openvino/runner.h", False),
        ("unlisted/a.cc", "base/fail.h", False),
    ],
)
def test_an_include_is_allowed_only_downwards(tmp_path, file, header, allowed):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    run = subprocess.run([sys.executable, ROOT / "scripts/check_layers.py", tmp_path], capture_output=True, text=True)
    assert (run.returncode == 0) == allowed
    assert (file in run.stderr) != allowed
