"""The time and memory that `tune` takes, beside its limit and ONNX Runtime's peak memory.

Run it as `./dev exec python bench/tune_limits.py [MODEL...]`, with nothing else going. Besides any
models that are named, it makes some that are each extreme in one way.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from command_cost import cost_of
from common import markdown
from onnx import helper, numpy_helper

PLAIN = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
session.run(None, {i.name: numpy.ones(i.shape, "f4") for i in session.get_inputs()})
"""

# The operators in a row, the shape of the tensors between them, and that of each one's weights.
CHAINS = {
    "MatMul weights, 537 MB": (["MatMul"] * 8, [16, 4096], [4096, 4096]),
    "Conv weights, 201 MB": (["Conv"] * 48, [1, 1024, 7, 7], [1024, 1024, 1, 1]),
    "Activations of 67 MB": (["Conv"] * 4, [1, 16, 1024, 1024], [16, 16, 1, 1]),
    "4,000 operators": (["Sin", "Cos"] * 2_000, [1, 64], None),
    "10,000 operators": (["Sin", "Cos"] * 5_000, [1, 64], None),
    "40,000 operators": (["Sin", "Cos"] * 20_000, [1, 64], None),
}


def save_chain(path: Path, types: list[str], shape: list[int], each: list[int] | None) -> Path:
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i, kind in enumerate(types):
        nodes.append(helper.make_node(kind, [f"t{i}"], [f"t{i + 1}"]))
        if each:
            values = random.standard_normal(each, np.float32) / np.float32(each[1] ** 0.5)
            weights.append(numpy_helper.from_array(values, f"w{i}"))
            nodes[-1].input.append(f"w{i}")

    first, last = (
        helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, shape)
        for i in (0, len(types))
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def row_for(name: str, model: Path, limit_s: float) -> list[str]:
    their_mb = cost_of(sys.executable, "-c", PLAIN, model).peak_mb
    their_mb -= cost_of(sys.executable, "-c", "pass").peak_mb
    with tempfile.TemporaryDirectory() as folder:
        command = ["parapipe", "tune", model, "-o", folder, "--time-limit", limit_s]
        tuning = cost_of(*command, env=os.environ | {"PARAPIPE_CACHE_DIR": f"{folder}/cache"})

    warned = ", with a warning" if "needs about" in tuning.stderr else ""
    ours = f"{tuning.peak_mb:.0f} ({tuning.peak_mb / their_mb:.1f}x)"
    return [name, f"{tuning.seconds:.1f}{warned}", f"{their_mb:.0f}", ours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="with fixed-size float32 inputs")
    parser.add_argument("--time-limit", type=float, default=20)
    args = parser.parse_args()

    rows = [row_for(model.stem, model, args.time_limit) for model in args.models]
    with tempfile.TemporaryDirectory() as folder:
        for name, chain in CHAINS.items():
            model = save_chain(Path(folder) / "chain.onnx", *chain)
            rows.append(row_for(name, model, args.time_limit))
    print(markdown(["Model", "Seconds", "ONNX Runtime's peak, MB", "Peak of `tune`, MB"], rows))


if __name__ == "__main__":
    main()
