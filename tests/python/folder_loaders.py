"""Runs in the exporters' environment. Prints, as JSON, what a folder's own loader makes of some input.

usage: folder_loaders.py KIND FOLDER [FILE...]
"""

import json
import sys
import wave


def genai(folder):
    import onnxruntime_genai

    config = onnxruntime_genai.Config(folder)
    config.clear_providers()
    model = onnxruntime_genai.Model(config)
    tokenizer, settings = onnxruntime_genai.Tokenizer(model), onnxruntime_genai.GeneratorParams(model)
    settings.set_search_options(max_length=40)
    generator = onnxruntime_genai.Generator(model, settings)
    question = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    generator.append_tokens(tokenizer.encode(question))
    while not generator.is_done():
        generator.generate_next_token()
    return tokenizer.decode(generator.get_sequence(0))


def causal(folder):
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("Monday, Tuesday, Wednesday,", return_tensors="pt")
    return tokenizer.decode(ORTModelForCausalLM.from_pretrained(folder).generate(**prompt, max_new_tokens=6)[0])


def translate(folder):
    from optimum.onnxruntime import ORTModelForSeq2SeqLM
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("translate English to German: The house is wonderful.", return_tensors="pt")
    return tokenizer.decode(ORTModelForSeq2SeqLM.from_pretrained(folder).generate(**prompt, max_new_tokens=12)[0])


def reranker(folder):
    from optimum.onnxruntime import ORTModelForSequenceClassification
    from transformers import AutoTokenizer

    passages = ["Paris is the capital of France.", "Cats purr when they are content."]
    pairs = AutoTokenizer.from_pretrained(folder)(
        ["capital of France"] * 2, passages, return_tensors="pt", padding=True
    )
    return ORTModelForSequenceClassification.from_pretrained(folder)(**pairs).logits.ravel().tolist()


def _features(folder, file):
    import numpy as np
    from transformers import AutoFeatureExtractor

    with wave.open(file) as recording:
        sound = np.frombuffer(recording.readframes(recording.getnframes()), np.int16) / 32768
    return AutoFeatureExtractor.from_pretrained(folder)(sound, sampling_rate=16000, return_tensors="pt").input_features


def features(folder, file):
    return _features(folder, file).tolist()


def whisper(folder, *files):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoTokenizer

    model, tokenizer = ORTModelForSpeechSeq2Seq.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return [tokenizer.decode(model.generate(_features(folder, file), language="en")[0], True) for file in files]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
