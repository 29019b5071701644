"""Drawings show the plan, and keep names as text."""

import itertools
import shutil
import subprocess
from xml.etree import ElementTree

import builders
import checks
import pytest
from random_graphs import random_case

import octile

pytestmark = pytest.mark.filterwarnings("ignore::octile.OctileWarning")

SVG = "{http://www.w3.org/2000/svg}"
NAMES = ['<script>"&amp;', "]]>\\N'\\", "é\x01\n</b>"]


def parts(svg, kind):
    return [each for each in ElementTree.fromstring(svg).iter() if each.get("class") == kind]


def name_of(box):
    return box.find(f"{SVG}title").text.split("\n")[0]


def place_of(box):
    return tuple(map(float, box.get("transform").removeprefix("translate(").removesuffix(")").split()))


def quantized(model, **options):
    return checks.quantize(model, builders.samples(model, 2), no_verify=True, **options)


@pytest.mark.parametrize("seed", range(12))
def test_a_drawing_has_the_plans_sites_and_groups_and_no_overlap(seed):
    case = random_case(seed, steps=10)
    result = checks.quantize(case.model, case.feeds, target="npu", no_verify=True)
    svg = octile.draw(result)
    sites = {
        str(each["id"]): len(each["sites"])
        for each in octile.inspect(result).to_dict()["quantizers"]
        if each["kind"] == "activation"
    }
    assert sorted(each.get("data-quantizer") for each in parts(svg, "site")) == sorted(
        number for number, count in sites.items() for _ in range(count)
    )
    assert sorted(each.get("data-quantizer") for each in parts(svg, "join")) == sorted(
        number for number, count in sites.items() for _ in range(count - 1)
    )
    for (x, y), (other_x, other_y) in itertools.combinations(map(place_of, parts(svg, "box")), 2):
        assert y != other_y or abs(x - other_x) >= 148


def test_around_a_node(command, tmp_path):
    quantized(builders.residual_net(), target="npu").save(tmp_path / "q.onnx")
    command("draw", "q.onnx", "--around", "add0", "--depth", 1, "-o", "part.svg")
    boxes = parts((tmp_path / "part.svg").read_text(encoding="utf-8"), "box")
    assert [name_of(box) for box in boxes] == ["relu0", "conv2", "add0", "relu2"]
    assert ".dot or .svg" in command.error("draw", "q.onnx", "-o", "x.png")
    assert "without --around" in command.error("draw", "q.onnx", "--depth", 1)
    assert "'add0'" in command.error("draw", "q.onnx", "--around", "ad0")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["part.svg", "q.onnx"]


def shown_texts(svg):
    return {each.text for each in ElementTree.fromstring(svg).iter(f"{SVG}text")}


def test_markup_in_names_stays_text_in_svg():
    svg = octile.draw(quantized(builders.conv_net(names=NAMES)))
    assert {*NAMES[:2], "é\ufffd\ufffd</b>"} <= shown_texts(svg)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_markup_in_names_stays_text_through_graphviz():
    dot = octile.draw(quantized(builders.conv_net(names=NAMES)), format="dot")
    rendered = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    assert {*NAMES[:2], "é\ufffd\ufffd</b>"} <= shown_texts(rendered.stdout)
