"""Small graphs that are hard to put into the session that a team's tasks share.

Each function saves a model, and returns its frames.
"""

import numpy as np
import onnx
from helpers import save_model
from onnx import helper, numpy_helper


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def add_body_weights(path, **weights_by_attribute):
    """Gives each named body of the model's control flow an initializer, as (name, values)."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name in weights_by_attribute:
                name, values = weights_by_attribute[attribute.name]
                attribute.g.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, path)


def loop_reuses_an_outer_name(path):
    text = """g (float[4] x) => (float[4] y) {
        h = Neg(x)
        y = Loop(n, , h) <body = b (int64 i, bool c, float[4] h) => (bool d, float[4] k) {
            d = Identity(c)
            k = Add(h, h)
        }>
    }"""
    save_model(path, text, n=np.int64(5))
    return [{"x": noise(0, 4)}]


def scan_reuses_an_outer_name(path):
    text = """g (float[3, 4] x, float[4] s) => (float[4] y) {
        h = Neg(s)
        y = Scan(h, x) <num_scan_inputs = 1, body = b (float[4] h, float[4] r) => (float[4] k) {
            k = Add(h, r)
        }>
    }"""
    save_model(path, text)
    return [{"x": noise(0, 3, 4), "s": noise(1, 4)}]


def branches_have_convolutions_of_their_own(path):
    """The optimiser gives the same name to the first weight that it reorders in each graph."""
    image = "float[1, 16, 8, 8]"
    text = f"""g ({image} x, bool c) => ({image} y) {{
        h = Conv(x, first)
        k = If(c) <then_branch = t () => ({image} a) {{ a = Conv(h, left) }},
                   else_branch = e () => ({image} b) {{ b = Conv(h, right) }}>
        y = Conv(k, last)
    }}"""
    first, left, right, last = noise(0, 4, 16, 16, 1, 1) / 4
    save_model(path, text, first=first, last=last)
    add_body_weights(path, then_branch=("left", left), else_branch=("right", right))
    return [{"x": noise(1, 1, 16, 8, 8), "c": np.array(choice)} for choice in [True, False]]


def a_branch_holds_a_constant(path):
    text = """g (float[2] x, bool c) => (float[2] y) {
        h = Neg(x)
        y = If(c) <else_branch = e () => (float[2] b) { b = Abs(h) },
                   then_branch = t () => (float[2] a) {
                       k = Constant <value = float[2] {3, 4}> ()
                       a = Mul(h, k)
                   }>
    }"""
    save_model(path, text)
    return [{"x": noise(0, 2), "c": np.array(True)}]


def a_pool_drops_its_last_window(path):
    """Shape inference counts that window, so the inferred size is wrong."""
    text = """g (float[1, 3, 5, 5] x) => (float[1, 3, ?, ?] y) {
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1],
                     ceil_mode = 1> (x)
        q = Neg(p)
        y = Abs(q)
    }"""
    save_model(path, text)
    return [{"x": noise(0, 1, 3, 5, 5)}]


def a_weight_is_sparse(path):
    save_model(path, "g (float[32, 32] x) => (float[32, 32] y) { h = Neg(x) y = MatMul(h, w) }")
    model = onnx.load(path)
    values = numpy_helper.from_array(noise(0, 3), "w")
    places = numpy_helper.from_array(np.int64([1, 50, 77]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [32, 32]))
    onnx.save(model, path)
    return [{"x": noise(1, 32, 32)}]


def four_bit_numbers_cross_a_cut(path):
    text = """g (float[3, 33] x) => (float[3, 33] y) {
        h = Neg(x)
        q = QuantizeLinear(h, scale, zero)
        d = DequantizeLinear(q, scale, zero)
        y = Sin(d)
    }"""
    save_model(path, text, opset=21, scale=np.float32(0.3))
    model = onnx.load(path)
    model.ir_version = 10
    model.graph.initializer.append(helper.make_tensor("zero", onnx.TensorProto.INT4, [], [0]))
    onnx.save(model, path)
    return [{"x": noise(0, 3, 33)}]


def the_opset_is_old(path):
    """Its Clip and Pad have attributes that became inputs in opset 11."""
    text = """g (float[2, 4] x) => (float[2, 6] y) {
        a = Neg(x)
        b = Clip <min = -0.5, max = 0.5> (a)
        c = Softmax(b)
        d = Pad <pads = [0, 1, 0, 1]> (c)
        y = Sin(d)
    }"""
    save_model(path, text, opset=9)
    return [{"x": noise(0, 2, 4)}]


GRAPHS = [
    loop_reuses_an_outer_name,
    scan_reuses_an_outer_name,
    branches_have_convolutions_of_their_own,
    a_branch_holds_a_constant,
    a_pool_drops_its_last_window,
    a_weight_is_sparse,
    four_bit_numbers_cross_a_cut,
    the_opset_is_old,
]
