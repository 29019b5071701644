"""Text from the command, in the forms that people save it."""

import json
import sys

import folders
import numpy as np
import pytest

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

PAIRS = [(folders.words(4, seed), folders.words(7, seed + 50)) for seed in range(6)]
# Words of letters, so that the cells look like prose.
PAIRS = [(f"{query} about", f'{passage} "said", he') for query, passage in PAIRS]


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


def table(separator, header=("query", "passage", "score"), cell=quoted, end="\n"):
    rows = [separator.join([cell(query), cell(passage), "0.5"]) for query, passage in PAIRS]
    return end.join([separator.join(header), *rows] if header else rows) + end


RECORDS = [{"id": index, "query": query, "passage": passage} for index, (query, passage) in enumerate(PAIRS)]
FORMS = {
    "lines.jsonl": "".join(json.dumps(each) + "\n" for each in RECORDS).encode(),
    "bare.jsonl": "\r\n\r\n".join(map(json.dumps, PAIRS)).encode(),
    "list.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "commas.csv": table(",").encode(),
    "no header.csv": table(",", None).encode(),
    "other names.csv": table(", ", ("a", "b", "c")).encode(),
    "excel.csv": ("sep=;\r\n" + table(";", (" Query", "PASSAGE", "x"), end="\r\n") + ";;\r\n").encode("utf-8-sig"),
    "titled.csv": ("# Exported today\nSearch log,,\n\n" + table(",")).encode(),
    "misnamed.jsonl": json.dumps(RECORDS, indent=2).encode(),
    "semicolons.csv": table(";").encode(),
    "unquoted.tsv": table("\t", cell=str).encode(),
    "unicode.tsv": table("\t", end="\r\n").encode("utf-16"),
}


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return folders.reranker(tmp_path_factory.mktemp("reranker")) / "model.onnx"


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return folders.chat_model(tmp_path_factory.mktemp("chat"), blocks=1) / "model.onnx"


def ranges(model, data, **options):
    """They differ for any other samples."""
    return octile.quantize(
        model, data, mode="static", effort="quick", no_verify=True, quantize_all=True, **options
    ).plan.ranges


def ids_of(text):
    return [
        int(word[1:]) if word[0] == "w" and word[1:].isdigit() else 0
        for word in text.replace('"', " ? ").replace("? ,", "?").split()
    ]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_pairs_gives_the_same_samples(reranker, tmp_path, name):
    feeds = [
        {
            "input_ids": np.array([[1, *first, 2, *second, 2]]),
            "token_type_ids": np.array([[0] * (len(first) + 2) + [1] * (len(second) + 1)]),
        }
        for first, second in (map(ids_of, pair) for pair in PAIRS)
    ]
    (tmp_path / name).write_bytes(FORMS[name])
    assert ranges(reranker, tmp_path / name) == ranges(reranker, feeds)


def test_columns_are_named_or_numbered(reranker, tmp_path):
    (tmp_path / "table.csv").write_bytes(FORMS["commas.csv"])
    (tmp_path / "lines.txt").write_text("\n\n".join(passage for _, passage in PAIRS))
    for column in ("passage", "2"):
        assert ranges(reranker, tmp_path / "table.csv", text_columns=column) == ranges(reranker, tmp_path / "lines.txt")


def test_a_table_is_both_the_texts_and_their_labels(command, tmp_path):
    model = folders.reranker(tmp_path / "classifier", scores=2) / "model.onnx"
    tops = []
    for label in (0, 1):
        (tmp_path / "t.csv").write_text("text,label\n" + "".join(f"w3 w4 w5 w{n},{label}\n" for n in range(6, 16)))
        words = ["--data", "t.csv", "--labels", "t.csv", "--task", "classify"]
        tops.append(command.json("evaluate", model, model, *words)["results"][0]["quantized"])
    assert sum(tops) == pytest.approx(100)


def test_messages_go_through_the_template(chat, tmp_path):
    messages = [{"role": "user", "content": "w5 w6"}, {"role": "assistant", "content": "w7"}]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    (tmp_path / "plain.txt").write_text("w1 w5 w6 w1 w7")
    (tmp_path / "other.txt").write_text("w5 w6 w7")
    assert (
        ranges(chat, tmp_path / "chat.jsonl")
        == ranges(chat, tmp_path / "plain.txt")
        != ranges(chat, tmp_path / "other.txt")
    )


def test_a_long_text_is_cut_to_what_the_model_takes(chat, tmp_path):
    (tmp_path / "texts").mkdir()
    for index in range(2):
        (tmp_path / f"texts/{index}.txt").write_text(folders.words(650, index))

    def note(**options):
        report = octile.quantize(chat, tmp_path / "texts", mode="weights8", effort="quick", **options).report
        return report.notes[0].partition(" gave ")[2]

    assert note() == "20 texts, of 1280 tokens in all"
    assert note(samples=5, sample_length=10) == "5 texts, of 50 tokens in all"


def test_a_list_of_arrays_is_still_a_list(reranker, tmp_path):
    feed = {"input_ids": np.array([[1, 5, 2]]), "token_type_ids": np.zeros((1, 3), np.int64)}
    np.savez(tmp_path / "my first sample.npz", **feed)
    (tmp_path / "list.txt").write_text("# my samples\nmy first sample.npz 3\n")
    assert ranges(reranker, tmp_path / "list.txt") == ranges(reranker, [feed])


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("paths.txt", "a/first.txt\nb/second.txt", {}, "where texts are expected"),
        ("empty.txt", " \n", {}, "holds no text"),
        ("latin.txt", "caf\xe9".encode("latin-1"), {}, "not UTF-8"),
        ("broken.jsonl", '{"text": "w3"}\n{"text": w4}', {}, "line 2 of"),
        ("keys.jsonl", '{"body": "w3"}', {}, "only body. Name one with --text-columns"),
        ("chat.jsonl", '{"messages": [{"role": "user", "content": "w3"}]}', {}, "no chat template"),
        ("wide.csv", "a,b,c\nmany more words,many more words,many more words", {}, "3 columns that look like text"),
        ("uneven.csv", "text,label\nw3,0\nw4,1\nw3, w4,1", {}, "row 4 of"),
        ("table.csv", "text\nw3", {"text_columns": "body"}, "no column 'body'"),
        ("plain.txt", "w3", {"text_columns": "text"}, "has no effect"),
        ("plain.txt", "w3", {"sample_rate": 8000}, "--sample-rate has no effect"),
        ("plain.txt", "w3", {"sample_length": 2}, "leaves no room"),
        ("plain.txt", "w3", {"tokenizer": "absent/tokenizer.json"}, "no tokenizer.json"),
    ],
)
def test_refusals(reranker, tmp_path, name, content, options, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(octile.InputError, match=message):
        ranges(reranker, tmp_path / name, **options)


@pytest.mark.parametrize(("size", "fits"), [(920, False), (922, True), (1032, True), (1033, False)])
def test_a_tokenizer_must_be_about_the_size_of_the_table(reranker, tmp_path, size, fits):
    (tmp_path / "text.txt").write_text("w3 w4")
    options = {"tokenizer": folders.save_tokenizer(tmp_path / "other", size)}
    if fits:
        assert ranges(reranker, tmp_path / "text.txt", **options)
    else:
        with pytest.raises(octile.InputError, match=f"it has {size} tokens, and the model 1024"):
            ranges(reranker, tmp_path / "text.txt", **options)


def test_a_missing_package_is_named_with_its_extra(command, reranker, tmp_path, monkeypatch):
    (tmp_path / "text.txt").write_text("w3 w4")
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    monkeypatch.setenv("OCTILE_PYTHON", str(bare))
    assert "pip install 'octile[text]'" in command.error("quantize", reranker, "--data", "text.txt")
