"""Small networks with the blocks that the rewrites for speed look for."""

import builders
import numpy as np


class Net(builders.Builder):
    def __init__(self, channels=3, side=16, batch=1):
        super().__init__()
        self.image = self.input("image", [batch, channels, side, side])

    def number(self, value):
        return self.constant(np.float32(value))

    def integers(self, *values):
        return self.constant(np.array(values, np.int64))

    def layer(self, x, inputs, outputs, kernel=1, stride=1, groups=1, pads=None, name=None):
        weight = self.weight(outputs, inputs // groups, kernel, kernel, scale=(groups / inputs) ** 0.5 / kernel)
        attributes = {"pads": pads or [kernel // 2] * 4, "strides": [stride] * 2, "group": groups}
        return self.node("Conv", x, weight, self.weight(outputs, scale=0.3), name=name, **attributes)

    def relu_layer(self, *layer, **attributes):
        return self.node("Relu", self.layer(*layer, **attributes))

    def silu(self, x):
        return self.node("Mul", x, self.node("Sigmoid", x))

    def spelled_hard_swish(self, x, top=6):
        gate = self.node("Clip", self.node("Add", x, self.number(3)), self.number(0), self.number(top))
        return self.node("Div", self.node("Mul", x, gate), self.number(6))

    def halves(self, x):
        names = [f"split{len(self.nodes)}_{half}" for half in "ab"]
        self.node("Split", x, axis=1)
        self.nodes[-1].output[:] = names
        return names

    def shuffle(self, x, channels, side):
        grouped = self.node("Reshape", x, self.integers(1, 2, channels // 2, side, side))
        turned = self.node("Transpose", grouped, perm=[0, 2, 1, 3, 4])
        return self.node("Reshape", turned, self.integers(1, channels, side, side))


def scaled_hard_swish(kernel=1, top=6, opset=17):
    """PP-LCNet's block: a hard-swish spelled out, and then a learnt scale and shift."""
    net = Net()
    x = net.spelled_hard_swish(net.layer(net.image, 3, 32, 3), top)
    x = net.node("Add", net.node("Mul", x, net.number(1.7)), net.number(-0.4))
    return net.model(net.layer(x, 32, 32, kernel, name="last"), opset=opset)


def gelu(as_pytorch):
    """Otherwise as Keras exports it."""
    net = Net()
    x = net.layer(net.image, 3, 32, 3)
    scaled = net.node("Div", x, net.number(2**0.5)) if as_pytorch else net.node("Mul", x, net.number(0.5**0.5))
    gate, half = net.node("Add", net.node("Erf", scaled), net.number(1)), net.number(0.5)
    x = (
        net.node("Mul", net.node("Mul", x, gate), half)
        if as_pytorch
        else net.node("Mul", x, net.node("Mul", gate, half))
    )
    return net.model(net.layer(x, 32, 32))


def normalised_after_relu():
    net = Net()
    x = net.node(
        "Mul",
        net.relu_layer(net.image, 3, 32, 3),
        net.constant(np.linspace(-1, 2, 32, dtype=np.float32)[:, None, None]),
    )
    return net.model(net.layer(x, 32, 32, 3, groups=4))


def hard_swish_from_gate(opset):
    net = Net()
    x = net.layer(net.image, 3, 32, 3)
    return net.model(net.layer(net.node("Mul", x, net.node("HardSigmoid", x, alpha=1 / 6)), 32, 32), opset=opset)


def squeeze_and_excite(shortcut=False, batch=1):
    net = Net(batch=batch)
    x = net.node("HardSwish", net.layer(net.image, 3, 32, 3))
    pooled = net.node("ReduceMean", x, axes=[2, 3])
    gate = net.node("HardSigmoid", net.layer(net.relu_layer(pooled, 32, 16), 16, 32), alpha=1 / 6)
    gated = net.node("Mul", x, gate)
    return net.model(net.layer(net.node("Add", x, gated) if shortcut else gated, 32, 32))


def uneven_channels(spread, width=256):
    """MobileNetV3's blocks, in which the largest channel is `spread` times the smallest."""
    net = Net(side=8)
    gains = np.geomspace(1, spread, width)[:, None, None, None]
    x = net.relu_layer(net.image, 3, width, 3)
    for _ in range(2):
        pointwise = net.random.normal(0, 1 / 16, (width, width, 1, 1)) * gains
        x = net.node("HardSwish", net.node("Conv", x, net.constant(pointwise.astype(np.float32))))
        depthwise = net.random.normal(0, 1 / 3, (width, 1, 3, 3)) / gains
        x = net.node("Conv", x, net.constant(depthwise.astype(np.float32)), group=width, pads=[1] * 4)
        x = net.node("Conv", net.node("HardSwish", x), net.weight(width, width, 1, 1, scale=0.2))
    return net.model(x)


def shufflenet(channels=116, blocks=3, side=8):
    net, half = Net(side=side), channels // 2
    x = net.relu_layer(net.image, 3, channels, 3)
    for _ in range(blocks):
        kept, branch = net.halves(x)
        branch = net.layer(net.relu_layer(branch, half, half), half, half, 3, groups=half)
        x = net.shuffle(net.node("Concat", kept, net.relu_layer(branch, half, half), axis=1), channels, side)
    return net.model(net.layer(x, channels, 32))


def cross_stage(half=16):
    """YOLOv8's C2f block."""
    net = Net()
    x = net.silu(net.layer(net.image, 3, 32, 3))
    first, second = net.halves(net.silu(net.layer(x, 32, 2 * half, name="both")))
    third = net.silu(net.layer(second, half, half, 3))
    return net.model(net.layer(net.node("Concat", first, second, third, axis=1), 3 * half, 32))


def focus(starts=((0, 0), (1, 0), (0, 1), (1, 1))):
    net = Net()
    bounds = [net.integers(16, 16), net.integers(2, 3), net.integers(2, 2)]
    phases = [net.node("Slice", net.image, net.integers(*start), *bounds) for start in starts]
    return net.model(net.layer(net.relu_layer(net.node("Concat", *phases, axis=1), 12, 32, 3), 32, 32))


def stem(kernel=6, pads=(2, 2, 2, 2), side=16):
    net = Net(side=side)
    return net.model(net.layer(net.relu_layer(net.image, 3, 32, kernel, 2, pads=list(pads)), 32, 32))


def upsampler(kernel=2, stride=2):
    net = Net()
    x = net.relu_layer(net.image, 3, 32, 3)
    weights = [net.weight(32, 16, kernel, kernel, scale=0.2), net.weight(16, scale=0.3)]
    x = net.node("Relu", net.node("ConvTranspose", x, *weights, strides=[stride] * 2))
    return net.model(net.layer(x, 16, 16))


def head(anchors=3, batch=1):
    """YOLOv5's head, or with one anchor an SSD's."""
    net = Net(batch=batch)
    x = net.node("Sigmoid", net.layer(net.relu_layer(net.image, 3, 32, 3), 32, anchors * 85, name="head"))
    if anchors == 1:
        return net.model(net.node("Transpose", x, perm=[0, 2, 3, 1]))
    x = net.node("Reshape", x, net.integers(batch, anchors, 85, 16, 16))
    return net.model(net.node("Transpose", x, perm=[0, 1, 3, 4, 2]))


def feed_forward():
    net = builders.Builder()
    x = net.input("x", ["batch", 24, 64])
    return net.model(net.node("Add", x, net.dense(net.node("Tanh", net.dense(x, 64, 128)), 128, 64)))


def separable(channels):
    net = Net()
    x = net.relu_layer(net.relu_layer(net.image, 3, channels, 3), channels, channels, 3, groups=channels)
    return net.model(net.layer(x, channels, 32))


def dense_pair(channels, outputs=32):
    net = Net()
    return net.model(net.layer(net.relu_layer(net.image, 3, channels, 3), channels, outputs))


def joined_branches():
    net = Net()
    parts = [net.relu_layer(net.relu_layer(net.image, 3, each), each, each, 3, groups=each) for each in (14, 29)]
    return net.model(net.layer(net.node("Concat", *parts, axis=1), 43, 32))
