"""Installs the packages of an environment.yml into a folder. Usage: make_prefix.py ENVIRONMENT_YML PREFIX"""

import asyncio
import os
import shutil
import sys
import tempfile
from datetime import datetime, timezone
from pathlib import Path

try:
    import rattler
    import yaml
except ImportError as error:
    sys.exit(f"{sys.executable} lacks {error.name}. Run: pip install py-rattler pyyaml")

# Move this date together with the versions in environment.yml.
NEWEST_BUILD = datetime(2026, 12, 25, tzinfo=timezone.utc)
# The system's own are used, in the build as in the installed product, unless environment.yml names them.
COMPILER_RUNTIME = {"libgcc", "libgcc-ng", "libgomp", "libstdcxx", "libstdcxx-ng", "_openmp_mutex"}


async def make_prefix(environment_file: Path, prefix: Path, downloads: Path) -> None:
    environment = yaml.safe_load(environment_file.read_text())
    wanted = environment["dependencies"]
    solution = await rattler.solve(
        environment["channels"], wanted, virtual_packages=rattler.VirtualPackage.detect(), exclude_newer=NEWEST_BUILD
    )
    skipped = COMPILER_RUNTIME.difference(wanted)
    records = [record for record in solution if record.name.normalized not in skipped]
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
    for licenses in downloads.glob("*/info/licenses"):
        shutil.copytree(licenses, prefix / "licenses" / licenses.parents[1].name, dirs_exist_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        asyncio.run(make_prefix(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder)))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
