"""Turns a float ONNX model and some samples into a smaller, faster integer model, and checks the result."""

from octile import _native
from octile._compare import Comparison, compare
from octile._errors import InputError, LimitError, OctileError, OctileWarning
from octile._evaluate import Evaluation, evaluate
from octile._folder import (
    FolderReport,
    compare_folder,
    evaluate_folder,
    inspect_folder,
    quantize_folder,
    write_kv_scales,
)
from octile._inspect import Finding, Inspection, SavedPlan, apply, draw, inspect, load_plan, save_plan
from octile._observer import Progress
from octile._options import Options
from octile._quantize import Decision, Plan, Quantizer, Result, Site, dry_run, quantize
from octile._recorder import Recorder
from octile._report import Preview, Report
from octile._scopes import Between, Glob, OpType, Override, Regex
from octile._statistics import Statistics, Table, calibrate, merge, table
from octile._text import text_samples

__version__ = _native.version

__all__ = [
    "Between",
    "Comparison",
    "Decision",
    "Evaluation",
    "Finding",
    "FolderReport",
    "Glob",
    "InputError",
    "Inspection",
    "LimitError",
    "OctileError",
    "OctileWarning",
    "OpType",
    "Options",
    "Override",
    "Plan",
    "Preview",
    "Progress",
    "Quantizer",
    "Recorder",
    "Regex",
    "Report",
    "Result",
    "SavedPlan",
    "Site",
    "Statistics",
    "Table",
    "apply",
    "calibrate",
    "compare",
    "compare_folder",
    "draw",
    "dry_run",
    "evaluate",
    "evaluate_folder",
    "inspect",
    "inspect_folder",
    "load_plan",
    "merge",
    "quantize",
    "quantize_folder",
    "save_plan",
    "table",
    "text_samples",
    "write_kv_scales",
]
