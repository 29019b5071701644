"""Installs the packages of an environment.yml into a folder. Usage: make_prefix.py ENVIRONMENT_YML PREFIX

The packages are for this machine, unless the file names another platform as its `subdir`.
"""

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
# What the packages for another platform may assume of it.
OTHER_SYSTEMS = {"win-64": {"__win": "10"}, "linux-aarch64": {"__unix": "0", "__linux": "5.10", "__glibc": "2.28"}}


def system_of(subdir: str | None) -> list[rattler.VirtualPackage] | list[rattler.GenericVirtualPackage]:
    if subdir is None:
        return rattler.VirtualPackage.detect()
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in OTHER_SYSTEMS[subdir].items()
    ]


async def make_prefix(environment_file: Path, prefix: Path, downloads: Path) -> None:
    environment = yaml.safe_load(environment_file.read_text())
    wanted, subdir = environment["dependencies"], environment.get("subdir")
    platform = rattler.Platform(subdir) if subdir else rattler.Platform.current()
    solution = await rattler.solve(
        environment["channels"],
        wanted,
        platforms=[platform, "noarch"],
        virtual_packages=system_of(subdir),
        exclude_newer=NEWEST_BUILD,
    )
    skipped = COMPILER_RUNTIME.difference(spec.split()[0] for spec in wanted)
    records = [record for record in solution if record.name.normalized not in skipped]
    await rattler.install(records, prefix, cache_dir=downloads, platform=platform, show_progress=False)
    for licenses in downloads.glob("*/info/licenses"):
        shutil.copytree(licenses, prefix / "licenses" / licenses.parents[1].name, dirs_exist_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        asyncio.run(make_prefix(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder)))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
