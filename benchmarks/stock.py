"""The models and samples of one run, from what the user gave or else from each case's source."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cases import case_named
from material import Material
from samples import inputs_of, linked, written
from sources import HOME, fetched


def _entry(name: str) -> str:
    return f"{name}.onnx" if case_named(name).kind == "tensors" else name


@dataclass
class Stock:
    scratch: Path
    materials: Mapping[str, Material]
    model_folders: Sequence[Path]
    models: Mapping[str, Path]
    sample_folders: Mapping[str, Path]
    _folders: dict[tuple[str, int, bool], Path] = field(default_factory=dict)

    def _given(self, name: str) -> Path | None:
        found = (folder / _entry(name) for folder in self.model_folders if (folder / _entry(name)).exists())
        return self.models.get(name) or next(found, None)

    def lack(self, name: str) -> str | None:
        """What the case needs and was not given."""
        case = case_named(name)
        if case.source is None and self._given(name) is None:
            return f"{_entry(name)} in a folder given with --models"
        return None if case.data in self.materials or name in self.sample_folders else f"--{case.data}"

    def model(self, name: str) -> Path:
        """Links are followed, since ONNX refuses weights that lie behind one."""
        if given := self._given(name):
            return given.resolve()
        source = case_named(name).source
        assert source is not None
        return fetched(source, HOME / "models" / _entry(name)).resolve()

    def material(self, name: str) -> Material:
        option = case_named(name).data
        assert option is not None
        return self.materials[option]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def _files(self, name: str, most: int, held_out: bool) -> list[Path]:
        if name in self.sample_folders:  # every fifth of the user's is held out
            files = sorted(self.sample_folders[name].glob("*.npz"))
            return [file for index, file in enumerate(files) if (index % 5 == 0) == held_out][:most]
        case = case_named(name)
        assert case.inputs is not None
        source = self.material(name).validation if held_out else self.material(name).calibration
        return written(case.inputs.feeds(inputs_of(self.model(name)), source, most), self.new_folder())

    def samples(self, name: str, count: int, held_out: bool = False) -> Path:
        """A folder of .npz files. Those to calibrate on are repeated where there are too few."""
        key = (name, count, held_out)
        if key not in self._folders:
            files = self._files(name, count, held_out)
            self._folders[key] = linked(files, len(files) if held_out else count, self.new_folder())
        return self._folders[key]
