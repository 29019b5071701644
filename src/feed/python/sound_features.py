"""What a preprocessor_config.json makes of sound."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from exchange import Refusal, read_settings
from numpy.typing import NDArray

Floats = NDArray[np.floating]

# Slaney's scale is linear up to 1 kHz, which is 15 mels, and then takes 27 mels for each factor of 6.4.
_KNEE_HZ, _KNEE_MELS, _MELS_FOR_EACH_LOG = 1000, 15, 27 / np.log(6.4)


def _mel_filters(count: int, window: int, rate: int) -> Floats:
    """Triangles of equal area, evenly spaced in mels up to 8 kHz."""
    mels = np.linspace(0, _KNEE_MELS + _MELS_FOR_EACH_LOG * np.log(8000 / _KNEE_HZ), count + 2)
    edges = _KNEE_HZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) / _MELS_FOR_EACH_LOG))
    bins = np.fft.rfftfreq(window, 1 / rate)
    return np.stack(
        [np.interp(bins, edges[at : at + 3], [0, 2 / (edges[at + 2] - edges[at]), 0]) for at in range(count)]
    )


@dataclass(frozen=True)
class Features:
    """With no `mels`, the model takes the sound itself."""

    rate: int | None = None
    normalises: bool = False
    mels: int = 0
    window: int = 0
    hop: int = 0
    length: int | None = None

    @staticmethod
    def described_in(path: Path) -> "Features":
        settings = read_settings(path)
        kind, rate = settings.get("feature_extractor_type"), settings.get("sampling_rate")
        if kind == "WhisperFeatureExtractor":
            rate = rate or 16000
            sizes = [
                settings.get(key, usual) for key, usual in (("feature_size", 80), ("n_fft", 400), ("hop_length", 160))
            ]
            return Features(rate, False, *sizes, settings.get("chunk_length", 30) * rate)
        if settings.get("feature_size", 1) != 1 or "num_mel_bins" in settings:
            raise Refusal(
                f"'{path}' describes a {kind}, and octile computes only Whisper's features. Record the model's inputs "
                "with octile.Recorder"
            )
        return Features(rate, bool(settings.get("do_normalize")))

    def of(self, sound: Floats) -> Floats:
        if self.normalises:
            sound = (sound - sound.mean()) / np.sqrt(sound.var() + 1e-7)
        if not self.mels:
            return sound
        padded = np.pad(np.pad(sound, (0, self.length - len(sound))), self.window // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.window)[:: self.hop][:-1]
        powers = np.abs(np.fft.rfft(frames * np.hanning(self.window + 1)[:-1])) ** 2
        levels = np.log10(np.maximum(_mel_filters(self.mels, self.window, self.rate) @ powers.T, 1e-10))
        return (np.maximum(levels, levels.max() - 8) + 4) / 4
