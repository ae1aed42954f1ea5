"""Random graphs under random valid plans give the uncut outputs. A test's id is its seed."""

import random

import numpy as np
import onnx
import parapipe
import pytest
from helpers import (
    CORES,
    TEAM,
    assert_same,
    cli_json,
    lane,
    needs_two_cores,
    save_plan,
    uncut_outputs,
)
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


@needs_two_cores
@pytest.mark.parametrize("seed", range(120))
def test_a_random_plan_equals_the_uncut_model(seed, tmp_path):
    graph = Graph(seed)
    model = graph.save(tmp_path / "m.onnx")
    operators = cli_json("inspect", model)["operators"]
    groups = [[core] for core in CORES] if seed % 4 == 0 else [[*CORES, TEAM, f"{TEAM}/5"]]
    plan = save_plan(
        tmp_path / "p.json", *(random_lane(graph.random, operators, g) for g in groups)
    )
    frames = [graph.frame() for _ in range(6)]
    with parapipe.Runner(model, plan) as runner:
        for frame, outputs in zip(frames, runner.map(frames), strict=True):
            assert_same(outputs, uncut_outputs(model, frame), rtol=1e-3, atol=1e-4)
