"""Recordings as data, streaming models, and the recorder."""

import builders
import folders
import numpy as np
import onnxruntime
import pytest
import soundfile

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


def listener(length="samples"):
    builder = builders.Builder()
    sound = builder.node("Unsqueeze", builder.input("input_values", ["batch", length]), builder.constant(np.array([1])))
    return builder.model(builder.node("Conv", sound, builder.weight(8, 1, 16), strides=[16]))


def streamer(state="state", frame=160):
    """Its state counts the frames."""
    builder = builders.Builder()
    sound, count = builder.input("input", [1, frame]), builder.input(state, [1, 8])
    mixed = builder.node("MatMul", count, builder.weight(8, 8))
    answer = builder.node("Add", mixed, builder.node("ReduceMax", sound))
    return builder.model(answer, builder.node("Add", count, builder.constant(np.float32(1))))


def ranges(model, data, **options):
    settings = {"mode": "static", "method": "minmax", "effort": "quick", "no_verify": True, "quantize_all": True}
    return octile.quantize(model, data, **settings, **options).plan.ranges


@pytest.mark.parametrize(
    ("name", "rate", "form"),
    [("a.wav", 8000, "PCM_16"), ("b.WAV", 44100, "PCM_24"), ("é c.flac", 48000, "PCM_16"), ("d.wav", 16000, "FLOAT")],
)
def test_any_rate_and_form_gives_the_same_sound(tmp_path, name, rate, form):
    sound = folders.tone(440, rate) * np.hanning(rate)
    soundfile.write(tmp_path / name, np.stack([1.5 * sound, 0.5 * sound], 1), rate, form)
    (tmp_path / "list.txt").write_text(f"{name} a label\n", "utf-8")
    expected = ranges(listener(), [(folders.tone(440, 16000) * np.hanning(16000))[None].astype(np.float32)])
    for data in (tmp_path, tmp_path / name, tmp_path / "list.txt"):
        for tensor, ends in ranges(listener(), data).items():
            assert ends == pytest.approx(expected[tensor], abs=0.01)


def test_the_config_sets_the_rate_and_normalises(tmp_path):
    model = builders.save(listener(), tmp_path / "model.onnx")
    folders.write_json(tmp_path / "preprocessor_config.json", {"do_normalize": True, "sampling_rate": 8000})
    data = folders.recordings(tmp_path / "recordings", 2)
    assert ranges(model, data)["input_values"] == pytest.approx((-(2**0.5), 2**0.5), abs=0.05)
    with pytest.raises(octile.InputError, match="contradicts the 8000 Hz"):
        ranges(model, data, sample_rate=16000)
    folders.write_json(tmp_path / "preprocessor_config.json", {"feature_extractor_type": "AST", "num_mel_bins": 128})
    with pytest.raises(octile.InputError, match="Recorder"):
        ranges(model, data)


def test_long_recordings_are_cut_and_bad_ones_skipped(tmp_path):
    soundfile.write(tmp_path / "long.wav", folders.tone(300, 8000, 5.2) * np.linspace(0, 1, 41600), 8000)
    (tmp_path / "empty.wav").touch()
    report = octile.quantize(listener(16000), tmp_path, effort="quick").report
    assert report.samples == 5
    assert any("skipped 1 recording" in each and "empty.wav" in each for each in report.warnings)
    (tmp_path / "text.flac").write_text("no sound")
    with pytest.raises(octile.InputError, match="2 of 3 recordings cannot be used"):
        ranges(listener(), tmp_path)


def test_features_are_not_taken_for_raw_sound(tmp_path):
    speech = folders.speech_model(tmp_path / "speech")
    (speech / "preprocessor_config.json").unlink()
    with pytest.raises(octile.InputError, match="no preprocessor_config.json"):
        ranges(speech / "onnx/encoder_model.onnx", folders.recordings(tmp_path / "recordings", 1))


def test_a_stream_feeds_its_state_back_within_each_recording(tmp_path):
    data = folders.recordings(tmp_path / "recordings", 2)
    assert ranges(streamer(), data)["state"] == (0, 99)
    assert ranges(streamer(frame="n"), data, sample_length=1600)["state"] == (0, 9)
    with pytest.raises(octile.InputError, match="Give it with --sample-length"):
        ranges(streamer(frame="n"), data)


@pytest.mark.parametrize("state", ["state", "input_3"])
def test_arrays_without_a_state_are_one_stream(tmp_path, state):
    frames = [{"input": each["input"]} for each in builders.samples(streamer(state), 12)]
    for data in (frames, iter(frames), builders.save_samples(frames, tmp_path / "frames")):
        assert ranges(streamer(state), data)[state] == (0, 11)
    given = [each | {state: np.full((1, 8), 3, np.float32)} for each in frames]
    for data in (given, iter(given), builders.save_samples(given, tmp_path / "given")):
        assert ranges(streamer(state), data)[state][1] == 3


def test_a_recorder_keeps_a_spread_of_a_session_s_inputs(tmp_path):
    model = builders.mlp()
    session = onnxruntime.InferenceSession(model.SerializeToString())
    with octile.Recorder(session, tmp_path / "recorded", samples=10) as recorder:
        for index in range(100):
            session.run(None, {"x": np.full((1, 128), index, np.float32)})
    session.run(None, {"x": np.full((1, 128), 1000, np.float32)})
    kept = sorted(np.load(path)["x"][0, 0] for path in recorder.folder.iterdir())
    assert (recorder.runs, len(kept)) == (100, 10)
    assert kept[0] < 50 < kept[-1] < 100
    assert ranges(model, recorder)["x"][1] == kept[-1]
    with pytest.raises(octile.InputError, match="not an empty folder"):
        octile.Recorder(session, recorder.folder)
    with pytest.warns(octile.OctileWarning, match="nothing was recorded"), octile.Recorder(session, tmp_path / "none"):
        pass


def test_a_folder_takes_a_recording_for_each_of_its_models(tmp_path):
    (tmp_path / "pipeline").mkdir()
    for name in ("first", "second"):
        builders.save(builders.mlp(), tmp_path / f"pipeline/{name}.onnx")
    (tmp_path / "recorded").mkdir()
    builders.save_samples(builders.samples(builders.mlp(), 5), tmp_path / "recorded/second")
    report = octile.quantize_folder(tmp_path / "pipeline", tmp_path / "recorded", output=tmp_path / "out")
    assert [(each.summary["mode"], each.summary["samples"]) for each in report.files] == [("dynamic", 0), ("auto", 5)]
