"""Tiny model folders in the exporters' layouts, with tokenizers in which the word "w7" is token 7."""

import json

import builders
import decoders
import numpy as np
import onnx
import onnx.parser
import soundfile
from tokenizers import Tokenizer, models, pre_tokenizers, processors

TEMPLATE = "{% for message in messages %}{{ bos_token }} {{ message.content }} {% endfor %}"


def write_json(path, content):
    path.write_text(json.dumps(content))


def save_tokenizer(folder, size, special=False):
    """With `special`, a text stands between tokens 1 and 2, as BERT's do."""
    tokenizer = Tokenizer(models.WordLevel({f"w{index}": index for index in range(size)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if special:
        tokenizer.post_processor = processors.TemplateProcessing(
            "w1 $A w2", "w1 $A w2 $B:1 w2:1", [("w1", 1), ("w2", 2)]
        )
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def words(count, seed=0, size=1000):
    return " ".join(f"w{index}" for index in np.random.default_rng(seed).integers(3, size, count))


def chat_model(folder, blocks=2):
    """As onnxruntime-genai writes it: the weights lie in a second file, and the size of a head is open."""
    save_tokenizer(folder, 8192)
    onnx.save(
        decoders.fused_decoder(blocks, "kv_cache_dim"),
        folder / "model.onnx",
        save_as_external_data=True,
        location="model.onnx.data",
    )
    write_json(folder / "genai_config.json", {"model": {"bos_token_id": 1, "context_length": 64}})
    write_json(folder / "tokenizer_config.json", {"bos_token": {"content": "w1"}})
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def reranker(folder, scores=1):
    builder = builders.Builder()
    x = decoders.embedding(builder)[2]
    kinds = builder.node(
        "Gather", builder.weight(2, decoders.WIDTH), builder.input("token_type_ids", ["batch", "sequence"], np.int64)
    )
    pooled = builder.node(
        "ReduceMean", decoders.feed_forward(builder, builder.node("Add", x, kinds), 0, 0.4), axes=[1], keepdims=0
    )
    save_tokenizer(folder, decoders.VOCABULARY, special=True)
    builders.save(builder.model(builder.dense(pooled, decoders.WIDTH, scores)), folder / "model.onnx")
    return folder


_DECODER = """
<ir_version: 8, opset_import: ["": 17]>
decoder (int64[batch, tokens] input_ids, float[batch, frames, 64] encoder_hidden_states,
         float[batch, past_sequence, 64] "past_key_values.0.decoder.value", bool[1] use_cache_branch)
  => (float[batch, tokens, 1024] logits, float[batch, total, 64] "present.0.decoder.value") {
  heard = MatMul(encoder_hidden_states, cross)
  summary = ReduceMean<axes = [1]>(heard)
  rows = Gather(table, input_ids)
  one = Constant<value = int64 {1}>()
  hidden, "present.0.decoder.value" = If(use_cache_branch) <
    then_branch = cached () => (float[batch, tokens, 64] late, float[batch, total, 64] joined) {
      new = MatMul(rows, value)
      joined = Concat<axis = 1>("past_key_values.0.decoder.value", new)
      axes = Constant<value = int64[1] {1}>()
      total = ReduceSum(joined, axes)
      late = Sin(total)
    },
    else_branch = first () => (float[batch, tokens, 64] early, float[batch, total, 64] all) {
      all = MatMul(rows, value)
      sums = CumSum(all, one)
      early = Sin(sums)
    }>
  mixed = Add(hidden, summary)
  logits = MatMul(mixed, head)
}
"""


def speech_model(folder):
    """An encoder of Whisper's features, a merged decoder, and a stale variant of each."""
    builder = builders.Builder()
    frames = builder.node("Transpose", builder.input("input_features", ["batch", 80, 100]), perm=[0, 2, 1])
    hidden = builder.dense(builder.node("Relu", builder.dense(frames, 80, 256)), 256, 64)
    (folder / "onnx").mkdir(parents=True)
    builders.save(builder.model(hidden), folder / "onnx/encoder_model.onnx")
    decoder = onnx.parser.parse_model(_DECODER)
    for name, shape in {"cross": (64, 64), "table": (1024, 64), "value": (64, 64), "head": (64, 1024)}.items():
        weight = builder.random.normal(0, 0.125, shape).astype(np.float32)
        decoder.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    builders.save(decoder, folder / "onnx/decoder_model_merged.onnx")
    for stale in ("onnx/encoder_model_fp16.onnx", "onnx/encoder_model_fp16.onnx_data", "model.safetensors"):
        (folder / stale).write_bytes(b"never read")
    write_json(folder / "config.json", {"max_target_positions": 12})
    write_json(
        folder / "generation_config.json", {"decoder_start_token_id": 1, "forced_decoder_ids": [[1, None], [2, 5]]}
    )
    write_json(
        folder / "preprocessor_config.json", {"feature_extractor_type": "WhisperFeatureExtractor", "chunk_length": 1}
    )
    return save_tokenizer(folder, 1024)


def tone(hertz, rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


def recordings(folder, count=8):
    folder.mkdir()
    for index in range(count):
        soundfile.write(folder / f"{index}.{'flac' if index % 2 else 'wav'}", tone(200 + 300 * index, 22050), 22050)
    return folder
