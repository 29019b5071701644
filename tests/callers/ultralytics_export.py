"""Exports a model with Ultralytics: ultralytics_export.py WEIGHTS DATA SETTINGS_AS_JSON."""

import json
import shutil
import sys

from ultralytics import YOLO

weights, data, settings = sys.argv[1:]
print(YOLO(shutil.copy(weights, ".")).export(data=data, imgsz=224, **json.loads(settings)))
