"""Seeded graphs and plans for the property tests."""

import random

import numpy as np
import onnx
from helpers import lane
from onnx import TensorProto, helper, numpy_helper

SIDE = 6


def value(name, shape=None):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


class Graph:
    """Grows a graph of images, with the patterns that ONNX Runtime fuses, shares or reorders."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.channels = {"x": 16, "z": 5}

    def add(self, op_type, inputs, channels=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        if channels:
            self.channels[name] = channels
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        fan_in = float(np.prod(shape[1:]))
        return self.constant(self.numbers.standard_normal(shape, np.float32) / fan_in**0.5)

    def pick(self, channels=None):
        names = [name for name, count in self.channels.items() if channels in (None, count)]
        return self.random.choice(names[-5:] if self.random.random() < 0.7 else names)

    def conv(self, x):
        channels, kernel = self.random.choice([16, 16, 32, 5]), self.random.choice([1, 3])
        weight = self.weight(channels, self.channels[x], kernel, kernel)
        y = self.add("Conv", [x, weight], channels, pads=[kernel // 2] * 4)
        self.random.choice([self.unary, self.binary, self.silu, lambda _: None])(y)

    def unary(self, x):
        self.add(
            self.random.choice(["Relu", "Tanh", "Identity", "HardSwish"]), [x], self.channels[x]
        )

    def silu(self, x):
        self.add("Mul", [x, self.add("Sigmoid", [x])], self.channels[x])

    def binary(self, x):
        op_type = self.random.choice(["Add", "Add", "Sum", "Max"])
        self.add(op_type, [x, self.pick(self.channels[x])], self.channels[x])

    def twins(self, x):
        for _ in range(2):
            self.add("MaxPool", [x], self.channels[x], kernel_shape=[3, 3], pads=[1] * 4)

    def concat(self, x):
        other = self.pick()
        self.add("Concat", [x, other], self.channels[x] + self.channels[other], axis=1)

    def transposes(self, x):
        inner = self.add("Neg", [self.add("Transpose", [x], perm=[0, 2, 3, 1])])
        self.add("Transpose", [inner], self.channels[x], perm=[0, 3, 1, 2])

    def reshape(self, x):
        rows = self.add("Reshape", [x, self.constant([-1, SIDE])])
        mixed = self.add("MatMul", [rows, self.weight(SIDE, SIDE)])
        self.add(
            "Reshape", [mixed, self.add("Shape", [self.pick(self.channels[x])])], self.channels[x]
        )

    def sequence(self, x):
        listed = self.add("SequenceConstruct", [self.pick(), x])
        self.add("SequenceAt", [listed, self.constant(1)], self.channels[x])

    def branch(self, x):
        def body(label, depth):
            name = f"{label}{len(self.nodes)}"
            if depth == 0:
                node = helper.make_node("Sub", [x, self.pick(self.channels[x])], [name])
            else:
                bodies = {f"{side}_branch": body(label + side, 0) for side in ["then", "else"]}
                node = helper.make_node("If", ["flag"], [name], **bodies)
            return helper.make_graph([node], name, [], [value(name)])

        self.add(
            "If", ["flag"], self.channels[x], then_branch=body("a", 1), else_branch=body("b", 0)
        )

    def save(self, path):
        steps = [self.conv] * 5 + [self.unary, self.binary, self.twins, self.concat]
        steps += [self.transposes, self.reshape, self.sequence, self.branch]
        for _ in range(self.random.randint(3, 25)):
            self.random.choice(steps)(self.pick())
        batch = self.random.choice([1, "n"])
        inputs = [value(name, [batch, self.channels[name], SIDE, SIDE]) for name in "xz"]
        inputs.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
        outputs = dict.fromkeys([*list(self.channels)[-2:], self.pick(), self.pick()])
        graph = helper.make_graph(self.nodes, "g", inputs, map(value, outputs), self.weights)
        onnx.save(
            helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]),
            path,
        )
        return path

    def frame(self):
        shapes = {name: (1, self.channels[name], SIDE, SIDE) for name in "xz"}
        frame = {
            name: self.numbers.standard_normal(shape, np.float32) for name, shape in shapes.items()
        }
        return frame | {"flag": np.array(self.random.random() < 0.5)}


class Layers(Graph):
    """A chain of the layers that vision networks are made of, in awkward sizes."""

    def __init__(self, seed):
        super().__init__(seed)
        self.opset = self.random.choice([11, 13, 17, 19])
        self.batch = self.random.choice([1, 1, 1, 2, "n"])
        self.first = [self.random.choice([3, 16, 24, 32]), self.random.randint(9, 23), 7]
        self.shape = list(self.first)

    def windows(self, pools):
        """Attributes for the rows; the columns keep their number."""
        choose, rows = self.random.choice, self.shape[1]
        kernel, stride = choose([1, 2, 3, 3, 5]), choose([1, 1, 2, 3] if rows > 8 else [1])
        dilation = 1 if pools else choose([1, 1, 2])
        extent = (kernel - 1) * dilation + 1
        top, bottom = self.random.randrange(extent), self.random.randrange(extent)
        attributes = {"kernel_shape": [kernel, 3], "strides": [stride, 1]}
        if dilation == 1 and kernel >= stride and self.random.random() < 0.2:
            self.shape[1] = -(-rows // stride)
            return attributes | {"auto_pad": choose(["SAME_UPPER", "SAME_LOWER"])}
        if rows + top + bottom < extent + 2:
            top = bottom = extent - 1
        attributes["pads"] = [top, 1, bottom, 1]
        rounds_up = pools and stride + bottom <= extent and self.random.random() < 0.5
        self.shape[1] = (rows + top + bottom - extent + rounds_up * (stride - 1)) // stride + 1
        extra = {"ceil_mode": int(rounds_up)} if pools else {"dilations": [dilation, 1]}
        return attributes | extra

    def pointwise(self, x, before, after):
        return self.add("Conv", [x, self.weight(after, before, 1, 1), self.weight(after)])

    def convolve(self, x):
        before, attributes = self.shape[0], self.windows(pools=False)
        groups = self.random.choice([1, 1, before, 2 - before % 2])
        self.shape[0] = before if groups == before else self.random.choice([16, 24, 32, 48])
        weight = self.weight(self.shape[0], before // groups, *attributes["kernel_shape"])
        y = self.add("Conv", [x, weight, self.weight(self.shape[0])], group=groups, **attributes)
        if self.random.random() < 0.3:
            variance = self.constant(np.full(self.shape[0], 2, np.float32))
            terms = [self.weight(self.shape[0]) for _ in range(3)]
            y = self.add("BatchNormalization", [y, *terms, variance])
        return self.activate(y)

    def activate(self, x):
        kind = self.random.choice(["Relu", "Sigmoid", "HardSigmoid", "Tanh"])
        y = self.add(kind, [x])
        return self.add("Mul", [x, y]) if "Sigmoid" in kind and self.random.random() < 0.8 else y

    def pool(self, x):
        attributes = self.windows(pools=True)
        if self.random.random() < 0.5:
            return self.add("MaxPool", [x], **attributes)
        counts_pads = 0 if attributes.get("ceil_mode") else self.random.randint(0, 1)
        return self.add("AveragePool", [x], count_include_pad=counts_pads, **attributes)

    def residual(self, x):
        weight = self.weight(self.shape[0], self.shape[0], 3, 3)
        return self.add("Add", [self.activate(self.add("Conv", [x, weight], pads=[1] * 4)), x])

    def excite(self, x):
        axes = [self.constant([2, 3])] if self.opset >= 18 else []
        mean = self.add("ReduceMean", [x, *axes], **({} if axes else {"axes": [-1, 2]}))
        gate = self.pointwise(self.pointwise(mean, self.shape[0], 8), 8, self.shape[0])
        return self.add("Mul", self.random.sample([x, self.add("Sigmoid", [gate])], 2))

    def halves(self, x):
        both = self.activate(self.pointwise(x, self.shape[0], 32))
        names = [f"half{len(self.nodes)}{side}" for side in "ab"]
        count = {"num_outputs": 2} if self.opset >= 18 else {}
        self.nodes.append(helper.make_node("Split", [both], names, axis=1, **count))
        self.shape[0] = 48
        return self.add("Concat", [*names, self.activate(self.pointwise(names[1], 16, 16))], axis=1)

    def enlarge(self, x):
        self.shape[1] *= 2
        scales = self.constant(np.float32([1, 1, 2, 1]))
        return self.add("Resize", [x, self.constant(np.float32([])), scales])

    def attend(self, x):
        channels, rows, columns = self.shape
        flat = self.add("Reshape", [x, self.constant([-1, channels, rows * columns])])
        tokens = self.add("Transpose", [flat], perm=[0, 2, 1])
        if self.opset >= 17:
            tokens = self.add("LayerNormalization", [tokens, self.weight(channels)])

        def heads(order):
            mixed = self.add("MatMul", [tokens, self.weight(16, channels, transposed=True)])
            shaped = self.add("Reshape", [mixed, self.constant([-1, rows * columns, 4, 4])])
            return self.add("Transpose", [shaped], perm=order)

        scores = self.add("MatMul", [heads([0, 2, 1, 3]), heads([0, 2, 3, 1])])
        mixed = self.add("MatMul", [self.add("Softmax", [scores], axis=3), heads([0, 2, 1, 3])])
        self.shape[0] = 16
        turned = self.add("Transpose", [mixed], perm=[0, 1, 3, 2])
        return self.add("Reshape", [turned, self.constant([-1, *self.shape])])

    def weight(self, *shape, transposed=False):
        values = self.numbers.standard_normal(shape, np.float32) / float(np.prod(shape[1:])) ** 0.5
        return self.constant(values.T if transposed else values)

    def save(self, path):
        steps = [self.convolve] * 4 + [self.pool, self.pool, self.residual, self.excite]
        x = self.convolve("x")
        for step in self.random.sample([*steps, self.halves, self.enlarge, self.attend], 5):
            x = step(x)
        size = int(np.prod(self.shape))
        scores = self.add("Gemm", [self.add("Flatten", [x]), self.weight(20, size)], transB=1)
        outputs = [self.add("Neg", [tensor]) for tensor in (x, scores)]
        inputs = [value("x", [self.batch, *self.first])]
        graph = helper.make_graph(self.nodes, "g", inputs, map(value, outputs), self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), path)
        return path

    def frame(self):
        batch = self.random.randint(1, 3) if self.batch == "n" else self.batch
        return {"x": self.numbers.standard_normal((batch, *self.first), np.float32)}


def random_lane(rng, operators, processors):
    stages, done, left = [], set(), list(operators)
    while left:
        operator = rng.choice([o for o in left if done.issuperset(o["after"])])
        if not stages or rng.random() < 0.15:
            stages.append([])
        if not stages[-1] or rng.random() < 0.5:
            stages[-1].append((rng.choice(processors), []))
        stages[-1][-1][1].append(operator["name"])
        done.add(operator["name"])
        left.remove(operator)
    return lane(stages, rng.randint(1, 4))


def random_parts(rng, name, way):
    """Two or three parts that cover the axis, and may overlap."""
    step, size = way.get("step", 1), way["size"]
    steps = -(-size // step)
    cuts = [0, *sorted(rng.sample(range(1, steps), min(steps - 1, rng.randint(1, 2)))), steps]
    return [
        {
            "name": f"{name}#{i}",
            "from": max(0, cuts[i] - rng.choice([0, 0, 1, 2])) * step,
            "to": min(size, (cuts[i + 1] + rng.choice([0, 0, 1, 2])) * step),
        }
        for i in range(len(cuts) - 1)
    ]


def random_split_lane(rng, operators, processors):
    """Most operators that divide are split, mostly along one axis, so that parts meet parts."""
    usual, splits, names = rng.choice([1, 2, 2, 2]), [], {}
    for operator in operators:
        name, ways = operator["name"], operator.get("divides")
        names[name] = [name]
        if ways and rng.random() < 0.8:
            way = rng.choice(ways + 4 * [way for way in ways if way["axis"] == usual])
            parts = random_parts(rng, name, way)
            splits.append({"operator": name, "axis": way["axis"], "parts": parts})
            names[name] = [part["name"] for part in parts]
    placed = [
        {"name": name, "after": [part for earlier in o["after"] for part in names[earlier]]}
        for o in operators
        for name in names[o["name"]]
    ]
    return random_lane(rng, placed, processors) | {"splits": splits}
