"""Cuts recordings into pieces, and saves an even spread of them as NumPy files in the form that the model takes."""

from pathlib import Path
from typing import Any

from exchange import Refusal, counted, library, notes, serve, spread, warnings

_USUAL_RATE, _USUAL_SECONDS = 16000, 10
# Models with convolutions refuse anything much shorter.
_LEAST_SECONDS = 0.1


def _skip(faults: dict[str, str], files: int) -> None:
    if not faults:
        return
    name, cause = next(iter(faults.items()))
    if 2 * len(faults) > files:
        raise Refusal(f"{len(faults)} of {counted(files, 'recording')} cannot be used, such as '{name}': {cause}")
    warnings.append(f"skipped {counted(len(faults), 'recording')}, such as '{name}': {cause}")


def _cause(error: Exception) -> str:
    return f"{getattr(error, 'error_string', error)} Save it as WAV or FLAC"


def _answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    numpy, soundfile, soxr = (library(name, "sound") for name in ("numpy", "soundfile", "soxr"))
    from sound_features import Features  # it imports NumPy, whose absence has been explained by now

    features = Features.described_in(Path(request["preprocessor"]))
    if request["rank"] == 3 and not features.mels and not request["may_be_raw"]:
        raise Refusal(
            f"the input {request['input']} looks like features, and there is no preprocessor_config.json beside the "
            "model that describes them. Put it there, or record the model's inputs with octile.Recorder"
        )
    if features.mels and request["asked_length"]:
        raise Refusal("--sample-length has no effect, since the model's features fix the length. Leave it out")
    if request["rate"] and features.rate not in (None, request["rate"]):
        raise Refusal(f"--sample-rate contradicts the {features.rate} Hz of '{request['preprocessor']}'. Leave it out")
    rate = request["rate"] or features.rate or _USUAL_RATE
    length = features.length or request["length"] or _USUAL_SECONDS * rate

    faults, places = {}, []
    for name in request["files"]:
        try:
            header = soundfile.info(name)
        except (RuntimeError, OSError) as error:
            faults[name] = _cause(error)
            continue
        step, least = max(length * header.samplerate // rate, 1), _LEAST_SECONDS * header.samplerate
        starts = range(0, header.frames - int(min(least, step)) + 1, step)
        if not starts:
            faults[name] = f"it is shorter than {_LEAST_SECONDS} s"
        places += [(name, start, step) for start in starts if start == 0 or 2 * (header.frames - start) >= step]

    saved, seconds = 0, 0.0
    for name, start, step in spread(places, request["count"]):
        try:
            channels, own_rate = soundfile.read(name, step, start, dtype="float32", always_2d=True)
        except (RuntimeError, OSError) as error:
            faults[name] = _cause(error)
            continue
        if not len(channels) or not numpy.isfinite(channels).all():
            faults[name] = "it is cut short, or holds NaN or infinity"
            continue
        sound = soxr.resample(channels.mean(axis=1), own_rate, rate)[:length]
        seconds += len(sound) / rate
        numpy.save(folder / f"{saved}.npy", numpy.ascontiguousarray(features.of(sound), numpy.float32))
        saved += 1
    _skip(faults, len(request["files"]) if saved else 0)
    form = f"{features.mels} log-mel bands" if features.mels else "raw sound"
    notes.append(f"'{request['name']}' gave {counted(saved, 'piece')}, {seconds:.0f} s in all, as {form} at {rate} Hz")
    return {"pieces": saved, "rate": rate}


if __name__ == "__main__":
    serve(_answer)
