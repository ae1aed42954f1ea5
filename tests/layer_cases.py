"""Small models for the engines that run layers: each kind of node, and whole networks of them."""

import re

import numpy as np
from helpers import save_model
from onnxruntime import quantization
from team_models import OneFrame

# By name: the input's shape, the nodes from `x` to `y`, and the result's rank. A weight is
# named after its shape, as in w8_4_3_3, and v... is a positive one.
NODES = {
    "grouped": ([1, 12, 9, 8], "y = Conv <group = 3, pads = [1, 0, 2, 1]> (x, w24_4_3_3, w24)", 4),
    "depthwise": ([2, 24, 9, 8], "y = Conv <group = 24, strides = [2, 2]> (x, w24_1_5_5)", 4),
    "dilated": (
        [1, 8, 11, 9],
        "y = Conv <dilations = [2, 3], pads = [2, 3, 2, 3]> (x, w5_8_3_3)",
        4,
    ),
    "same padding": ([1, 3, 9, 8], 'y = Conv <auto_pad = "SAME_LOWER"> (x, w8_3_2_4)', 4),
    "one pixel": ([2, 16, 1, 1], "c = Conv(x, w12_16_1_1, w12) y = HardSigmoid(c)", 4),
    "transposed": (
        [1, 8, 5, 6],
        "y = ConvTranspose <strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]> "
        "(x, w8_12_3_4, w12)",
        4,
    ),
    "transposed groups": ([1, 8, 5, 6], "y = ConvTranspose <group = 2> (x, w8_3_2_2)", 4),
    "pool that rounds up": (
        [1, 8, 8, 10],
        "y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, "
        "pads = [1, 0, 0, 0]> (x)",
        4,
    ),
    "pool with padding": (
        [1, 6, 7, 7],
        "y = AveragePool <kernel_shape = [3, 2], pads = [1, 1, 2, 0], count_include_pad = 1> (x)",
        4,
    ),
    "mean": ([3, 8, 5, 4], "m = ReduceMean <axes = [-1, 2]> (x) y = Mul(x, m)", 4),
    "batch norm": ([1, 12, 4, 5], "r = Relu(x) y = BatchNormalization(r, w12, v12, w12, v12)", 4),
    "across channels": ([1, 8, 4, 5], "y = LRN <size = 3, alpha = 0.5> (x)", 4),
    "slopes": ([1, 8, 4, 5], "y = PRelu(x, w8_1_1)", 4),
    "activations": (
        [1, 8, 4, 5],
        "a = Elu <alpha = 0.5> (x) b = LeakyRelu <alpha = 0.3> (a) c = Tanh(b) d = Exp(c) "
        "e = HardSwish(d) f = Erf(e) y = Clip(f, low, high)",
        4,
    ),
    "mish": ([1, 8, 4, 5], "s = Softplus(x) t = Tanh(s) y = Mul(x, t)", 4),
    "gelu": (
        [1, 7, 12],
        "m = MatMul(x, w12_8) b = Add(w8, m) d = Div(b, root) e = Erf(d) g = Add(e, one) "
        "p = Mul(b, g) y = Mul(p, half)",
        3,
    ),
    "broadcasts": (
        [1, 8, 4, 5],
        "a = Sub(w5, x) b = Div(a, v4_1) c = Max(b, w8_1_1, x) d = Sub(one, c) y = Min(d, x)",
        4,
    ),
    "matrices": ([5, 12], "g = Gemm(x, w12_8, w8) s = Softmax(g) y = LayerNormalization(s, w8)", 2),
    "softmax of channels": ([1, 12, 3, 5], "y = Softmax <axis = 1> (x)", 4),
    "shuffle": (
        [1, 12, 4, 5],
        "r = Reshape(x, grouped) t = Transpose <perm = [0, 2, 1, 3, 4]> (r) y = Reshape(t, image)",
        4,
    ),
    "slices": (
        [1, 24, 6, 7],
        "a = Slice(x, starts, ends, axes) b, c = Split <axis = 3> (a) y = Concat <axis = 2> (c, b)",
        4,
    ),
    "one index": ([1, 8, 4, 5], "g = Gather <axis = 2> (x, last) y = Flatten(g)", 2),
    "border": ([1, 8, 4, 5], "y = Pad(x, border, half)", 4),
    "nearest": ([1, 8, 4, 5], "y = Resize(x, , twice)", 4),
    "linear": ([1, 8, 4, 5], 'y = Resize <mode = "linear"> (x, , , sizes)', 4),
    "linear by corners": (
        [1, 8, 4, 5],
        'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> '
        "(x, , , sizes)",
        4,
    ),
}

CONSTANTS = {
    **{k: np.float32(v) for k, v in {"low": 0.6, "high": 0.9, "one": 1, "half": 0.5}.items()},
    "root": np.float32(2**0.5),
    "twice": np.float32([1, 1, 2, 2]),
    "last": np.int64(-1),
    "sizes": np.int64([1, 8, 7, 12]),
    "border": np.int64([0, 0, 1, 2, 0, 0, 3, 0]),
    "grouped": np.int64([1, 3, 4, 4, 5]),
    "image": np.int64([0, -1, 4, 5]),
    "starts": np.int64([4, 1, 1]),
    "ends": np.int64([20, -1, 99]),
    "axes": np.int64([1, 2, -1]),
}


def save_with_weights(path, shape, nodes, rank, **constants):
    random = np.random.default_rng(0)
    for word in sorted(set(re.findall(r"\b[wv]\d[\d_]*\b", nodes))):
        sizes = [int(size) for size in word[1:].split("_")]
        values = random.standard_normal(sizes, np.float32) / np.float32(np.prod(sizes[1:]) ** 0.5)
        constants[word] = np.abs(values) + np.float32(0.5) if word[0] == "v" else values
    used = {
        name: np.asarray(v) for name, v in constants.items() if re.search(rf"\b{name}\b", nodes)
    }
    result = ", ".join("?" * rank)
    return save_model(path, f"g (float{shape} x) => (float[{result}] y) {{ {nodes} }}", **used)


def save_nodes(path, name):
    return save_with_weights(path, *NODES[name], **CONSTANTS)


def save_detector(path, side=64):
    """A YOLO in little, with the sizes computed from Shape nodes as PyTorch exports them."""
    nodes = """
        c0 = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w32_3_3_3, w32)
        g0 = Sigmoid(c0) stem = Mul(c0, g0)
        shape = Shape(stem) channels = Gather(shape, second) middle = Div(channels, two)
        left = Slice(stem, zero, middle, second) right = Slice(stem, middle, channels, second)
        c1 = Conv <pads = [1, 1, 1, 1]> (right, w16_16_3_3, w16)
        g1 = Sigmoid(c1) s1 = Mul(c1, g1) sum = Add(right, s1)
        joined = Concat <axis = 1> (left, right, sum)
        fine = Conv(joined, w32_48_1_1)
        d = Conv <group = 32, strides = [2, 2], pads = [1, 1, 1, 1]> (fine, w32_1_3_3)
        pooled = MaxPool <kernel_shape = [5, 5], pads = [2, 2, 2, 2]> (d)
        larger = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (pooled, , twice)
        both = Concat <axis = 1> (larger, fine)
        head = Conv <pads = [1, 1, 1, 1]> (both, w20_64_3_3, w20)
        cells = Reshape(head, flat)
        sides, scores = Split <axis = 1> (cells, lengths)
        bins = Reshape(sides, binned) turned = Transpose <perm = [0, 2, 1, 3]> (bins)
        odds = Softmax <axis = 1> (turned) mean = Conv(odds, w1_4_1_1) boxes = Reshape(mean, four)
        scaled = Mul(boxes, root) chances = Sigmoid(scores)
        y = Concat <axis = 1> (scaled, chances)
    """
    lists = {"second": [1], "two": [2], "zero": [0], "flat": [1, 20, -1], "lengths": [16, 4]}
    lists |= {"binned": [1, 4, 4, -1], "four": [1, 4, -1]}
    lists = {name: np.int64(values) for name, values in lists.items()}
    return save_with_weights(path, [1, 3, side, side], nodes, 3, **CONSTANTS, **lists)


def save_quantised(path, activations=quantization.QuantType.QUInt8):
    """Two residual blocks in QDQ form."""
    nodes = """
        a = Conv <pads = [1, 1, 1, 1]> (x, w16_3_3_3, w16) r = Relu(a)
        b = Conv <pads = [1, 1, 1, 1]> (r, w16_16_3_3) s = Add(b, r)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (s)
        y = Conv(p, w8_16_1_1, w8)
    """
    plain = save_with_weights(path.with_suffix(".float.onnx"), [1, 3, 24, 20], nodes, 4)
    frame = {"x": np.random.default_rng(0).standard_normal((1, 3, 24, 20), np.float32)}
    quantization.quantize_static(
        plain,
        path,
        OneFrame(frame),
        per_channel=True,
        reduce_range=True,
        activation_type=activations,
    )
    return path
