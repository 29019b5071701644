"""Downloads a small sentence-embedding model and quantizes it. Needs: pip install '.[examples]'"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import octile

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

# Calibration data should look like what the model will see: here, short texts on many subjects.
SENTENCES = """\
The ferry to the islands leaves at seven and returns before dusk.
How do I reset the password of my router?
Let the dough rest overnight, then bake it in a very hot oven.
Interest rates stayed the same for the third month in a row.
She scored twice in the last ten minutes, and the stadium erupted.
My parcel arrived damaged and I would like a refund.
Glaciers store most of the fresh water on the planet.
Thanks, that fixed it!
The committee will publish its findings after the summer recess.
A sore throat with a mild fever usually clears up within a week.
cheap flights to lisbon in october
The compiler warns that this variable may be used before it is set.
Bees find their way home by the angle of the sun.
I didn't expect much from the sequel, but it is funnier and warmer than the first film.
Tenants must give two months' notice in writing.
What is the difference between a violin and a viola?
Heavy rain is expected on the coast, with gusts of up to 90 km/h.
The old library smelled of dust, glue and wet coats.
Our meeting has moved to Thursday at 3:30 pm, room 214.
A prime number has exactly two divisors.
The battery lasts all day, although the screen is hard to read outdoors.
Traders carried salt across the desert for more than a thousand years.
Can dogs eat apples?
Turn left after the bridge and follow the river for two miles.
The telescope found water vapour in the atmosphere of a distant planet.
Worst service ever. We waited an hour, and the soup was cold.
Children learn the sounds of their language long before they speak.
Tighten the four bolts in a cross pattern so that the wheel sits evenly.
Revenue rose by 12% to $4.1 billion, driven by demand for cloud storage.
He painted the same harbour forty times, in every kind of light.
best beginner exercises for lower back pain
The court ruled that the contract had never been valid.
Tomatoes need six hours of sun, steady watering and something to climb.
Good morning.
The database slows down whenever the nightly backup and the monthly report run at the same time.
Voters in three regions will choose new mayors on Sunday.
Is it safe to freeze cooked rice, and for how long?
After the storm, neighbours who had never spoken shared candles, tools and whatever food would not keep.
The piano piece begins softly and ends in a rush of octaves.
Vaccines teach the immune system to recognise a germ without causing the illness.
""".splitlines()


def samples(tokenizer: Tokenizer) -> Iterator[dict[str, np.ndarray]]:
    """One feed for each sentence, keyed by input name, with the batch axis."""
    tokenizer.no_padding()
    for sentence in SENTENCES:
        tokens = tokenizer.encode(sentence)
        feed = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        yield {name: np.array([values], dtype=np.int64) for name, values in feed.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("minilm.int8.onnx"))
    output = parser.parse_args().output

    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))

    result = octile.quantize(model, samples(tokenizer))
    result.save(output)
    print(result.report)
    print(f"Saved {output}")


if __name__ == "__main__":
    main()
