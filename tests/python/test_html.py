"""The HTML report, driven in headless Chromium."""

import json
import re
import shlex
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import builders
import checks
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright
from random_graphs import random_case

import octile

AWKWARD_NAMES = [
    "</script><script>window.ran = true</script>",
    '<img src=x onerror="window.ran = true"><!--',
    'it\'s $(touch ran) `touch ran` "a" \\ *',
    "--a=b",
    "/* data */ &amp; \u2028 卷积",
]
QUICK = ["--effort", "quick", "--quantize-all"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_context(offline=True, viewport={"width": 1280, "height": 900}).new_page()


@pytest.fixture(scope="module")
def show(tab, tmp_path_factory):
    """Opens a page, which must load without an error and ask for nothing else."""
    file = tmp_path_factory.mktemp("pages") / "report.html"
    problems = []
    tab.on("pageerror", lambda error: problems.append(error.stack))
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))

    def open_page(text):
        file.write_text(text, encoding="utf-8")
        tab.goto(file.as_uri())
        painted(tab)
        assert problems == []
        return tab

    yield open_page
    assert problems == []


@pytest.fixture(scope="module")
def awkward():
    model = builders.conv_net(layers=len(AWKWARD_NAMES), names=AWKWARD_NAMES)
    return checks.quantize(model, builders.samples(model, 4), target="npu")


def painted(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def picture(page):
    painted(page)
    return page.evaluate("document.getElementById('graph').toDataURL()")


def column(page, index):
    return page.locator(f"#table tbody td:nth-child({index})").all_text_contents()


def test_names_stay_text_and_the_flags_exclude_them(show, awkward, program, tmp_path):
    page = show(awkward.html())
    page.get_by_role("button", name="#").click()
    assert column(page, 3) == AWKWARD_NAMES
    for index, name in enumerate(AWKWARD_NAMES):
        page.locator("#table td.name").nth(index).click()
        assert page.text_content("#details h3") == name
        page.check("#pick")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]

    builders.save(builders.conv_net(layers=len(AWKWARD_NAMES), names=AWKWARD_NAMES), tmp_path / "net.onnx")
    line = f"{shlex.quote(program)} quantize net.onnx --dry-run --json {page.text_content('#flag-text')}"
    preview = json.loads(subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, check=True).stdout)
    assert [name for rule in preview["rules"] for name in rule["nodes"]] == AWKWARD_NAMES
    assert not (tmp_path / "ran").exists()
    page.get_by_role("button", name="Python").click()
    assert json.loads(page.text_content("#flag-text").removeprefix("exclude=")) == AWKWARD_NAMES


def test_the_verdict_and_the_sorted_table_are_those_of_compare(show, command, conv_model, conv_data, tmp_path):
    command("quantize", conv_model, "--data", conv_data, *QUICK, "-o", "q.onnx")
    result = command.json("compare", conv_model, "q.onnx", "--data", conv_data, "--html", "report.html")
    page = show((tmp_path / "report.html").read_text(encoding="utf-8"))
    tiles = page.locator(".tile strong").all_text_contents()
    assert tiles[0].startswith(f"{result['task']['value']:.1f}")
    assert tiles[1:3] == [f"{result['sqnr_db']:.1f} dB SQNR", f"{result['float_bytes'] / result['bytes']:.1f}× smaller"]
    assert tiles[4] == "3 of 3"
    worst = [layer["node"] for layer in result["worst_layers"]]
    assert column(page, 3) == worst
    assert column(page, 6) == [f"{layer['sqnr_db']:.1f} dB" for layer in result["worst_layers"]]
    assert page.text_content("#details h3") == worst[0]
    assert page.locator("#details .histogram").count() >= 2
    assert page.locator("#details .histogram .range").count() >= 1
    assert page.get_attribute("#chart .accumulated", "d").count("L") == 2
    page.locator("#table").get_by_role("button", name="At the outputs").click()
    assert column(page, 3) == worst[::-1]
    page.get_by_role("button", name="Latency").click()
    assert sorted(column(page, 1)) == sorted(each["op"] for each in result["operators"])


def test_samples_are_shown_only_on_request_and_their_names_stay_text(show, command, conv_model, tmp_path):
    feeds = builders.samples(builders.conv_net(), 4)
    # Calibration never saw values so large, so this sample changes most.
    feeds[2]["image"] *= 20
    folder = builders.save_samples(feeds, tmp_path / "odd")
    (folder / "0002.npz").rename(folder / "<img src=x onerror=window.ran=1>.npz")
    result = checks.quantize(conv_model, feeds[:2])
    result.save(tmp_path / "q.onnx")
    assert "data:image/png" not in result.html()
    assert show(result.html(samples=1)).locator("#sample-list article").count() == 1
    with pytest.raises(octile.InputError, match="from 0 to 16"):
        result.html(samples=-1)

    command("compare", conv_model, "q.onnx", "--data", folder, "--html", "report.html", "--html-samples", 3)
    page = show((tmp_path / "report.html").read_text(encoding="utf-8"))
    titles = page.locator("#sample-list h3").all_text_contents()
    assert len(titles) == 3 and "<img src=x onerror=window.ran=1>.npz" in titles[0]
    widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert len(widths) >= 6 and set(widths) == {16} and page.evaluate("window.ran") is None


def test_the_keyboard_reaches_everything(show, awkward):
    page = show(awkward.html())
    selected = page.locator("#details h3")
    page.keyboard.press("/")
    page.keyboard.type("relu")
    assert page.text_content("#found").startswith("1 of ")
    page.keyboard.press("Enter")
    assert page.text_content("#found").startswith("2 of ")
    page.fill("#search", "")
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.locator("#graph")).to_be_focused()
    for key in ("Home", "ArrowDown", "ArrowDown", "ArrowUp", " "):
        page.keyboard.press(key)
    assert selected.text_content() == AWKWARD_NAMES[0]
    assert shlex.split(page.text_content("#flag-text")) == ["--exclude", AWKWARD_NAMES[0]]
    before = picture(page)
    page.keyboard.press("+")
    assert picture(page) != before

    page.focus("#chart")
    page.keyboard.press("ArrowRight")
    assert selected.text_content() == AWKWARD_NAMES[1]
    page.locator("#table th button").last.focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert selected.text_content() == column(page, 3)[2]


def test_themes_and_colourings(show, awkward):
    page = show(awkward.html())
    pictures = [picture(page)]
    page.get_by_role("button", name="Error at the outputs").click()
    pictures.append(picture(page))
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")
    pictures.append(picture(page))
    assert len(set(pictures)) == 3
    page.click("#theme")
    assert picture(page) == pictures[1]
    page.emulate_media(color_scheme="light")


def test_a_notebook_gets_it_in_a_frame_of_its_own(show, awkward):
    page = show(f"<!DOCTYPE html><meta charset=utf-8><h1>Notebook</h1>{awkward._repr_html_()}")
    expect(page.frame_locator("iframe").locator("#table tbody tr")).to_have_count(len(AWKWARD_NAMES))
    assert page.evaluate("[window.ran, document.querySelector('iframe').contentDocument]") == [None, None]


def groups_in_model(model):
    """The QuantizeLinear nodes, by the scale tensor that they read."""
    groups = {}
    for node in checks.nodes_of(model, "QuantizeLinear"):
        groups.setdefault(node.input[1], []).append(node.name)
    return sorted(map(sorted, groups.values()))


def assert_all_agree(page, model):
    """Returns the groups."""
    groups = groups_in_model(model)
    inspected = [each for each in octile.inspect(model).to_dict()["quantizers"] if each["kind"] == "activation"]
    assert sorted(sorted(site["node"] for site in each["sites"]) for each in inspected) == groups
    sizes = {f"Q{each['id']}": len(each["sites"]) for each in inspected}

    marks = page.evaluate("markedSites.map((site) => [site.quantizer.id, site.node])")
    assert sorted(marks) == sorted([each["id"], site["node"]] for each in inspected for site in each["sites"])
    assert page.evaluate("joins.length") == sum(len(group) - 1 for group in groups)
    if groups:
        assert re.match(rf"{sum(sizes.values())} activation sites?, {len(groups)} q", page.text_content("#counts"))
        page.get_by_role("button", name="Quantizers").click()
        for _ in range(page.evaluate("quantizers.length") // len(column(page, 1))):
            page.locator("#table tbody tr").last.scroll_into_view_if_needed()
            painted(page)
        listed = zip(column(page, 1), column(page, 2), column(page, 3), strict=True)
        assert {name: int(sites) for name, kind, sites in listed if kind == "activation"} == sizes

    drawing = ElementTree.fromstring(octile.draw(model))
    drawn = Counter(int(each.get("data-quantizer")) for each in drawing.iterfind(".//*[@class='site']"))
    # Of two sites in a row on one link, the drawing may show only the second.
    lasts = Counter(page.evaluate("[...new Set(links.flatMap((link) => link.site ?? []))].map((s) => s.quantizer.id)"))
    assert lasts <= drawn <= Counter(quantizer for quantizer, _ in marks)
    return groups


def test_the_model_the_json_the_drawing_and_the_report_agree(show, command, tmp_path):
    model = builders.residual_net(blocks=3)
    builders.save_samples(builders.samples(model, 4), tmp_path / "feeds")
    builders.save(model, tmp_path / "net.onnx")
    command("quantize", "net.onnx", "--data", "feeds", *QUICK, "--target", "npu", "-o", "q.onnx", "--html", "r.html")
    page = show((tmp_path / "r.html").read_text(encoding="utf-8"))
    groups = assert_all_agree(page, onnx.load(tmp_path / "q.onnx"))
    assert sum(len(group) > 1 for group in groups) == 3
    page.fill("#search", "add1")
    assert "because of relu2, add1" in page.locator("#details .sharing").first.text_content()


@pytest.mark.filterwarnings("ignore:.*must stay float")
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_they_agree_on_random_graphs(show, seed):
    case = random_case(seed)
    result = checks.quantize(case.model, case.feeds, target="npu")
    page = show(result.html())
    assert_all_agree(page, result.to_onnx())
    assert "figures are missing" not in page.text_content("#warnings")


def test_5000_nodes_keep_the_document_small(show, awkward):
    """The page's work must not grow with the model, so a small model's boxes and rows are repeated."""
    before, data, after = re.split(r'(?<=type="application/json">)(.*?)(?=</script>)', awkward.html(), maxsplit=1)
    data = json.loads(data)
    box, link, layer = data["boxes"][1], data["links"][1], data["comparison"]["layers"][0]
    names = [f"node{index}" for index in range(5000)]
    data["boxes"] = [box | {"name": name, "y": 80 * index + 40} for index, name in enumerate(names)]
    data["links"] = [link | {"from": index, "to": index + 1} for index in range(4999)]
    data["comparison"]["layers"] = [layer | {"node": name, "computed_by": []} for name in names]
    data["height"] = 400_000
    page = show(before + json.dumps(data).replace("<", "\\u003c") + after)
    page.click("#zoom-fit")
    page.fill("#search", "node4999")
    assert page.text_content("#details h3") == "node4999"
    assert page.evaluate("document.querySelectorAll('*').length") < 4000
    shown = len(column(page, 3))
    page.locator("#table tbody tr").last.scroll_into_view_if_needed()
    expect(page.locator("#table tbody tr")).to_have_count(2 * shown)


@pytest.mark.parametrize(
    "options", [{"mode": "weights4"}, {"mode": "weights8", "no_verify": True}, {"mode": "dynamic"}]
)
def test_results_without_data(show, options):
    page = show(octile.quantize(builders.mlp(features=256), **options).html())
    assert page.locator(".tile strong").last.text_content() == "2 of 2"
    assert sorted(column(page, 3)) == ["matmul0", "matmul1"]
    assert page.locator("#details .histogram").count() == 1


def test_layers_that_cannot_be_measured_are_still_listed(show):
    model = builders.residual_net()
    page = show(checks.quantize(model, builders.samples(model, 2), format="qoperator").html())
    assert {f"conv{index}" for index in range(5)} <= set(column(page, 3))
    assert "matched no float tensor" in page.text_content("#notes")
    assert page.text_content("#warnings").count("figures are missing") == 0


@pytest.mark.parametrize("flag", ["--html", "--save-plan"])
@pytest.mark.parametrize("path", ["absent/side", ".", "net.onnx", "./q.onnx"])
def test_side_outputs_are_checked_before_the_work(command, conv_model, tmp_path, flag, path):
    message = command.error("quantize", conv_model, "--data", "absent_data", "-o", "q.onnx", flag, path)
    assert f"'{path}'" in message
    assert [file.name for file in tmp_path.iterdir()] == ["net.onnx"]


def test_side_outputs_that_clash_or_would_not_be_written(command, conv_model):
    assert "would be lost" in command.error("quantize", conv_model, "--html", "a.data", "--save-plan", "a")
    assert "no effect with --dry-run" in command.error("quantize", conv_model, "--dry-run", "--html", "a.html")
    assert "would be lost" in command.error("compare", "a.onnx", conv_model, "--data", "b", "--html", conv_model)


def test_a_saved_plan_gives_the_same_model(command, conv_model, conv_data, awkward, tmp_path):
    command("quantize", conv_model, "--data", conv_data, *QUICK, "-o", "q.onnx", "--save-plan", "plan.json")
    assert octile.apply(conv_model, tmp_path / "plan.json").to_bytes() == (tmp_path / "q.onnx").read_bytes()
    awkward.save_plan(tmp_path / "other.json")
    awkward.save_html(tmp_path / "report.html")
    assert (tmp_path / "other.json.data").exists()
    assert (tmp_path / "report.html").read_bytes() == awkward.html().encode()


def test_candidates_are_plotted_with_their_flags(show, awkward):
    model = builders.conv_net(layers=8, channels=64)
    result = octile.quantize(model, builders.samples(model, 24), effort="thorough")
    page, candidates = show(result.html()), result.report.candidates
    points = page.locator("#choice-plot circle")
    assert points.count() == len(candidates) > 1
    assert page.locator("#choice-plot .chosen").count() == 1
    labels = page.locator("#choice-plot text").all_text_contents()
    assert all(each.flags in labels for each in candidates if each.flags)
    across = [float(each.get_attribute("cx")) for each in points.all()]
    assert across == sorted(across, reverse=True)  # the fastest comes first
    expect(show(awkward.html()).locator("#choice")).to_be_hidden()
