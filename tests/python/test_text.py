"""Samples from plain text, and decoders with a key-value cache."""

import builders
import decoders
import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")


@pytest.fixture
def tokenizer():
    """The word "7" is token 7."""
    made = Tokenizer(models.WordLevel({str(index): index for index in range(decoders.VOCABULARY)}, "0"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    return made


def words(numbers):
    return " ".join(map(str, numbers))


def taking(**inputs):
    builder = builders.Builder()
    return builder.model(*(builder.node("Identity", builder.input(name, *form)) for name, form in inputs.items()))


IDS = (["batch", "sequence"], np.int64)


def test_every_input_of_a_decoder_is_fed(tokenizer):
    model = taking(
        input_ids=(["batch", "sequence"], np.int32),
        attention_mask=IDS,
        position_ids=IDS,
        token_type_ids=IDS,
        past_key_0=(["batch", 3, "past", 8], np.float16),
        use_cache_branch=([1], np.bool_),
    )
    (sample,) = octile.text_samples(model, "5 6 7", tokenizer)
    assert {name: value.tolist() for name, value in sample.items() if value.size} == {
        "input_ids": [[5, 6, 7]],
        "attention_mask": [[1, 1, 1]],
        "position_ids": [[0, 1, 2]],
        "token_type_ids": [[0, 0, 0]],
        "use_cache_branch": [False],
    }
    assert sample["past_key_0"].shape == (1, 3, 0, 8)
    assert builders.run(model, sample)[0].dtype == np.int32


def test_a_fixed_length_is_filled_and_masked(tokenizer):
    model = taking(input_ids=([1, 3], np.int64), attention_mask=([1, 1, 3, 3], np.float32))
    (sample,) = octile.text_samples(model, ["", "5 6"], tokenizer)
    assert sample["input_ids"].tolist() == [[5, 6, 5]]
    assert (sample["attention_mask"][0, 0] == 0).tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 0]]


def test_samples_are_spread_over_a_file(tokenizer, tmp_path):
    (tmp_path / "text").write_text(words(range(1000)))
    tokenizer.enable_truncation(16)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for source in (tmp_path, tokenizer):
        samples = octile.text_samples(taking(input_ids=IDS), tmp_path / "text", source, length=10, count=4)
        assert [sample["input_ids"].shape for sample in samples] == [(1, 10)] * 4
        assert np.allclose([sample["input_ids"][0, 0] for sample in samples], [0, 250, 500, 750], atol=120)


@pytest.mark.parametrize(
    ("inputs", "text", "options", "message"),
    [
        ({"image": ([1, 3],)}, "1", {}, "no token ids"),
        ({"input_ids": IDS, "style": ([1, 3],)}, "1", {}, "'style' should hold"),
        ({"input_ids": IDS}, " ", {}, "no tokens"),
        ({"input_ids": IDS}, "corpus.txt", {}, "a path where a text is expected"),
        ({"input_ids": IDS}, [__file__], {}, "a path where a text is expected"),
        ({"input_ids": IDS}, [1], {}, "must be a str"),
        ({"input_ids": IDS}, "1", {"inputs": {"other": 1}}, "does not take"),
        ({"input_ids": ([1, 8], np.int64)}, "1", {"length": 4}, "exactly 8"),
    ],
)
def test_refusals(tokenizer, inputs, text, options, message):
    with pytest.raises(octile.InputError, match=message):
        octile.text_samples(taking(**inputs), text, tokenizer, **options)


@pytest.mark.parametrize(("mode", "guided"), [("weights4", True), ("weights4", False), ("dynamic", False)])
def test_a_decoder_with_fused_attention_and_a_cache(tokenizer, tmp_path, mode, guided):
    model, path = decoders.fused_decoder(), tmp_path / "decoder.onnx"
    onnx.save(onnx.load_from_string(model.SerializeToString()), path, save_as_external_data=True)
    text = words(np.random.default_rng(0).integers(0, decoders.VOCABULARY, 1100))
    first, *samples = octile.text_samples(path, text, tokenizer, length=64)
    result = octile.quantize(path, samples if guided else None, mode=mode)
    floating = [each for each in result.plan.decisions if each.layer and each.precision == "float"]
    # Dynamic mode leaves tables alone, and its repair may lift a layer.
    assert all(mode == "dynamic" and (each.op == "Gather" or each.cause == "sensitive") for each in floating)
    assert result.report.verification.outputs[0].kl_divergence is not None
    result.save(tmp_path / "small.onnx")

    _, *cache = builders.run(model, first)
    step = dict(zip([name for name in first if "past" in name], cache, strict=True))
    step |= {"input_ids": np.array([[9]]), "attention_mask": np.ones((1, 65), np.int64)}
    assert builders.sqnr(model, tmp_path / "small.onnx", [first, step]) > (24 if guided else 17)
