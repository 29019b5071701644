"""Rules that name nodes, in all their forms."""

import builders
import checks
import numpy as np
import onnx
import pytest
from builders import Builder

import octile
from octile import Between, Glob, OpType, Override, Regex

NAMES = ["/stem/Conv", "/body/0:a/Conv", "/body/1:b/Conv", "/head/Conv"]


def floats(model=None, **options):
    preview = octile.dry_run(model or builders.conv_net(4, names=NAMES), quantize_all=True, **options)
    return [node.name for node in preview.nodes if node.op in checks.FLOAT_KERNELS and node.precision == "float"]


def matched(model, **options):
    return set(octile.dry_run(model, **options).rules[0].nodes)


@pytest.mark.parametrize(
    ("scope", "indices"),
    [
        (NAMES[1], [1]),
        (NAMES[1] + "_out", [1]),
        ([NAMES[0], NAMES[3]], [0, 3]),
        (Glob("/body/*"), [1, 2]),
        (Glob("/body/[!0]:?/Conv"), [2]),
        (Regex("stem|head"), [0, 3]),
        (Regex(r"^/body/\d:a"), [1]),
        (Between(NAMES[1], NAMES[2]), [1, 2]),
        (Between(NAMES[2], NAMES[2]), [2]),
        (Between({"relu0", "relu1"}, {"relu1", "relu2"}), [1, 2]),
    ],
)
def test_include_is_the_opposite_of_exclude(scope, indices):
    assert floats(exclude=scope) == [NAMES[index] for index in indices]
    assert floats(include=scope) == [name for index, name in enumerate(NAMES) if index not in indices]


def test_types_and_exclusion_within_inclusion():
    assert floats(exclude=OpType("Conv")) == NAMES
    assert floats(include=OpType("Conv"), exclude=NAMES[2]) == [NAMES[2]]


def test_joined_ends_may_hold_colons():
    assert floats(exclude_between=f"{NAMES[1]}:{NAMES[2]}") == NAMES[1:3]
    with pytest.raises(octile.InputError, match="could be 'a' or 'a:b'"):
        floats(builders.conv_net(4, names=["a", "a:b", "b:c", "c"]), exclude_between="a:b:c")


def test_between_leaves_side_branches_out():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 4, 4]), 8, 8, name="first")
    joining, leaving = builder.conv("x", 8, 8, name="joining"), builder.conv(x, 8, 8, name="leaving")
    last = builder.node("Sum", builder.conv(x, 8, 8, name="inside"), joining, x, name="last")
    assert matched(builder.model(last, leaving), exclude=Between("first", "last")) == {"first", "inside", "last"}


def test_between_counts_no_paths():  # There are 2**200 of them
    assert len(matched(builders.residual_net(200, 2, 2), exclude=Between("conv0", "add199"))) == 1 + 200 * 5


def test_an_end_may_be_folded_away():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 4, 4]), 8, 8)
    x = builder.node("Reshape", builder.conv(x, 8, 8, name="inside"), builder.node("Shape", "inside_out", name="shape"))
    model = builder.model(builder.conv(builder.conv(x, 8, 8, name="after"), 8, 8))
    assert floats(model, exclude=Between("inside", "shape")) == ["inside"]
    assert floats(model, exclude=Between("shape", "after")) == ["after"]


def test_an_excluded_node_is_not_folded():
    builder = Builder()
    x = builder.conv(builder.input("x", [1, 8, 4, 4]), 8, 8)
    x = builder.node("BatchNormalization", x, *[builder.constant(np.full(8, 2, np.float32))] * 4, name="norm")
    model = builder.model(builder.conv(x, 8, 8))
    feeds = builders.samples(model, 4)

    assert not checks.nodes_of(checks.quantize(model, feeds).to_onnx(), "BatchNormalization")
    assert checks.nodes_of(checks.quantize(model, feeds, exclude="norm").to_onnx(), "BatchNormalization")
    assert floats(model, include="norm") == ["conv1"]


def test_rules_reach_into_bodies_and_functions():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        main (float[1, 2] x, bool flag) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
            [block] a = local.Dense(x, w)
            [choice] y = If (flag) <
                then_branch = yes () => (float[1, 2] b) { [inner] b = MatMul(a, w) },
                else_branch = no () => (float[1, 2] c) { [other] c = MatMul(x, w) }>
        }
        <domain: "local", opset_import: ["": 17]>
        Dense (x, w) => (y) { [product] y = MatMul(x, w) }
    """)
    assert floats(model, exclude="block") == floats(model, exclude="block/product") == ["block/product"]
    assert floats(model, exclude="inner") == ["inner"]
    assert floats(model, exclude=Between("block", "inner")) == ["block/product", "inner"]
    assert sorted(floats(model, exclude="choice")) == ["inner", "other"]
    assert floats(model, include="choice") == ["block/product"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "head.conv"}, "nearest names are .*/head/Conv"),
        ({"exclude": Glob("head*")}, "no node"),
        ({"exclude": Regex("(")}, "not valid"),
        ({"exclude": Regex("(.*)*(.*)*(.*)*x$")}, "no node"),
        ({"exclude": OpType("conv")}, "nearest are 'Conv'"),
        ({"exclude": Between(NAMES[3], NAMES[0])}, "no path leads"),
        ({"exclude_between": f"{NAMES[1]}:/hed/Conv"}, "matches '/hed/Conv'"),
        ({"exclude_between": NAMES[0]}, "FIRST:LAST"),
        ({"exclude": OpType("Conv"), "include": NAMES[0]}, "no effect"),
        ({"exclude": NAMES[0], "overrides": Override(NAMES[0], precision="int16")}, "no effect"),
        ({"overrides": Override("tensor:relu0", range=(0, 1))}, "no such tensor"),
    ],
)
def test_a_rule_without_effect_is_an_error(options, message):
    with pytest.raises(octile.InputError, match=message):
        floats(**options)


def test_overrides_set_granularity_range_and_method():
    model = builders.conv_net(4)
    feeds = builders.samples(model, 8)
    overrides = [
        Override("conv1", granularity="tensor"),
        Override("tensor:relu0_out", range=(0, 2.55)),
        Override("conv3", method="percentile"),
    ]
    plain = checks.quantize(model, feeds, method="minmax").plan
    plan = checks.quantize(model, feeds, method="minmax", percentile=99, overrides=overrides).plan

    weights = {site.readers[0][0]: site.quantizer for site in plan.sites if site.quantizer.kind == "weight"}
    assert [len(weights[f"conv{index}"].scales) for index in range(4)] == [32, 1, 32, 32]
    assert plan.quantizer_at("relu0_out").scales[0] == pytest.approx(0.01)
    assert plan.ranges["relu1_out"] == plain.ranges["relu1_out"]
    assert plan.ranges["conv3_out"][1] < 0.8 * plain.ranges["conv3_out"][1]


def test_the_later_override_wins():
    overrides = [Override(OpType("Conv"), precision="float"), Override(NAMES[1], precision="int8")]
    assert floats(overrides=overrides) == [NAMES[0], *NAMES[2:]]
    assert floats(overrides=overrides[::-1]) == NAMES
