"""Seeded graphs with what shape inference, constant folding and shared sessions get wrong."""

import numpy as np
import onnx
from helpers import uncut_outputs
from onnx import helper
from random_graphs import Graph, value


class Unruly(Graph):
    """A chain of windows with odd attributes, inputs that have defaults, and random operators.

    Only a run can tell the size that such windows give, or whether ONNX Runtime takes them. So
    each step is tried, and is taken back if it fails.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.shape = (1, 16, self.random.randint(7, 12), self.random.randint(7, 12))
        self.batch = self.random.choice([1, 1, 1, "n"])
        self.defaults, self.noises = {}, []

    def default(self, *shape):
        name = self.weight(*shape)
        self.defaults[name] = shape
        return name

    def windows(self):
        def pair(*choices):
            return [self.random.choice(choices) for _ in range(2)]

        attributes = {"kernel_shape": pair(1, 2, 3), "strides": pair(1, 2, 3)}
        attributes["dilations"] = pair(1, 1, 2)
        padding = self.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID", None])
        return attributes | ({"auto_pad": padding} if padding else {"pads": pair(0, 1) * 2})

    def pool(self, x):
        kind = self.random.choice(["MaxPool", "AveragePool", "LpPool"])
        pooled = self.add(kind, [x], ceil_mode=self.random.randint(0, 1), **self.windows())
        # A window that lies wholly in the padding has no meaningful maximum.
        return self.add("Clip", [pooled, *map(self.constant, np.float32([-9, 9]))])

    def transposed(self, x):
        attributes = self.windows()
        attributes["output_padding"] = [self.random.randrange(s) for s in attributes["strides"]]
        weight = self.weight(16, 16, *attributes["kernel_shape"])
        return self.add("ConvTranspose", [x, weight], **attributes)

    def convolve(self, x):
        weight = self.random.choice([self.weight, self.default])(16, 16, 3, 3)
        return self.add("Relu", [self.add("Conv", [x, weight], pads=[1] * 4)])

    def shift(self, x):
        """Two operators read a value that is constant unless its default is fed."""
        offset = self.add("Tanh", [self.default(16, 1, 1)])
        return self.add("Sub", [self.add("Sin", [self.add("Add", [x, offset])]), offset])

    def fork_and_join(self, x):
        both = self.add("Concat", [self.add("Sin", [x]), self.add("Cos", [x])], axis=1)
        return self.add("Conv", [both, self.weight(16, 32, 1, 1)])

    def noise(self, x):
        kind = self.random.choice(["RandomNormalLike", "RandomUniformLike"])
        self.noises.append(self.add(kind, [x]))
        return self.add("Neg", [x])

    def write(self, path, last):
        inputs = [value("x", [self.batch, *self.shape[1:]])]
        inputs += [value(name, shape) for name, shape in self.defaults.items()]
        outputs = map(value, [last, *self.noises])
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 19)]
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), path)
        return path

    def is_sound(self, path, last):
        try:
            result = uncut_outputs(self.write(path, last), {"x": np.ones(self.shape, "f")})[last]
        except Exception:
            return False
        return 0 < result.size < 50_000 and np.isfinite(result).all()

    def save(self, path):
        x = "x"
        steps = [self.pool, self.transposed, self.noise] * 2 + [self.convolve, self.fork_and_join]
        for step in [*self.random.sample([*steps, self.shift], 7), self.shift]:
            before = (list(self.nodes), list(self.weights), dict(self.defaults), list(self.noises))
            after = self.add("Softsign", [step(x)])
            if self.is_sound(path, after):
                x = after
            else:
                self.nodes, self.weights, self.defaults, self.noises = before
        return self.write(path, x)

    def frame(self):
        fed = [name for name in self.defaults if self.random.random() < 0.2]
        shapes = {"x": self.shape} | {name: self.defaults[name] for name in fed}
        return {name: self.numbers.standard_normal(s, np.float32) / 4 for name, s in shapes.items()}

    def bad_frame(self):
        x = np.zeros(self.shape, np.float32)
        wrong = [{"x": x[0]}, {"x": x.astype(np.float64)}, {}, {"x": x, "y": x}, x, {"x": [{}]}]
        return self.random.choice([*wrong, {"x": x, next(iter(self.defaults)): x}])
