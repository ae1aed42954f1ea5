"""Chains of layers whose kernels prepare their weights while loading, and their check on a team.

A team's tasks share one ONNX Runtime session. These kernels go wrong, or slow, if that session does
not show them their weights as constants.
"""

import numpy as np
import onnx
from helpers import TEAM, assert_same, cli, lane, operators_of, save_model, save_plan, uncut_outputs
from onnxruntime import quantization

LAYERS = 6

# Wide enough that a bias, and a scale for each channel, count as large weights.
WIDTH = 256
IMAGE, ROWS = (1, WIDTH, 3, 3), (4, WIDTH)

# The nodes of one layer, the shape of its input and output, and the shapes of its weights.
KINDS = {
    "Conv": ("{y} = Conv({x}, {w}, {b})", IMAGE, (WIDTH, WIDTH, 1, 1)),
    "ConvTranspose": ("{y} = ConvTranspose({x}, {w}, {b})", IMAGE, (WIDTH, WIDTH, 1, 1)),
    "Gemm": ("{y} = Gemm({x}, {w}, {b})", ROWS, (WIDTH, WIDTH)),
    "MatMul": ("{y}m = MatMul({x}, {w}) {y} = Add({y}m, {b})", ROWS, (WIDTH, WIDTH)),
}

STATIC_FORMATS = {
    "qdq": {"quant_format": quantization.QuantFormat.QDQ},
    "qdq by channel": {"quant_format": quantization.QuantFormat.QDQ, "per_channel": True},
    "operators": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": quantization.QuantType.QUInt8,
    },
}
CASES = [
    *((kind, "float") for kind in KINDS),
    *((kind, form) for kind in ["Conv", "Gemm", "MatMul"] for form in [*STATIC_FORMATS, "dynamic"]),
]


class OneFrame(quantization.CalibrationDataReader):
    def __init__(self, frame):
        self.frames = iter([frame])

    def get_next(self):
        return next(self.frames, None)


def save_chain(path, kind, form):
    """Returns a list of frames for the model."""
    layer, shape, weight_shape = KINDS[kind]
    random = np.random.default_rng(0)
    nodes, weights = [], {}
    for i in range(LAYERS):
        nodes.append(layer.format(x=f"t{i}", y=f"t{i + 1}", w=f"w{i}", b=f"b{i}"))
        weights[f"w{i}"] = random.standard_normal(weight_shape, np.float32) / WIDTH**0.5
        weights[f"b{i}"] = random.standard_normal(WIDTH, np.float32)
    port = f"float{list(shape)}"
    save_model(path, f"g ({port} t0) => ({port} t{LAYERS}) {{ {' '.join(nodes)} }}", **weights)

    frame = {"t0": random.standard_normal(shape, np.float32)}
    if form == "dynamic":
        quantization.quantize_dynamic(
            onnx.load(path), path, weight_type=quantization.QuantType.QUInt8
        )
    elif form != "float":
        quantization.quantize_static(onnx.load(path), path, OneFrame(frame), **STATIC_FORMATS[form])
    return [frame]


def run_plan(model, plan, frame):
    """Runs the command, which must print no warning.

    A warning would say that the model was not optimised, or that a team's tasks share no session.
    """
    given, made = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(given, **frame)
    assert "warning" not in cli("run", model, "--plan", plan, "--input", given, "-o", made).stderr
    return dict(np.load(made))


def check_on_a_team(model, frames, task_count=None, reference=uncut_outputs):
    """Cuts the model into that many tasks, or by default at every operator."""
    operators = operators_of(model)
    runs = np.array_split(operators, task_count or len(operators))
    plan = save_plan(model.with_name("p.json"), lane([[(TEAM, run.tolist()) for run in runs]]))
    for frame in frames:
        assert_same(run_plan(model, plan, frame), reference(model, frame), atol=1e-4)
