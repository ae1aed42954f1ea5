"""An engine's error leads with our own sentence, and has none of the engine's source in it."""

import re

import numpy as np
import pytest
from helpers import CORES, TEAM, cli, lane, refusal, save_model, save_plan

ENGINE_SOURCE = re.compile(r"\.(cc|h|cpp):\d|::|#op\d|Non-zero status")

FAILS_ON_A_FRAME = {
    "Reshape(n, i)": "the Reshape node 'it' was given sizes that do not fit it; check the frame's",
    "Add(n, three)": "the Add node 'it' was given sizes that do not fit it; check the frame's",
    "MatMul(n, square)": "the MatMul node 'it' was given sizes that do not fit it; check the",
    "Gather(n, i)": "the Gather node 'it' was given an index that is out of range; check the",
}


@pytest.mark.parametrize("node", FAILS_ON_A_FRAME)
@pytest.mark.parametrize("processor", [CORES[0], TEAM])
def test_a_failed_frame_names_the_node_and_a_cure(tmp_path, node, processor):
    text = f"g (float[k] x, int64[1] i) => (float[] y) {{ [neg] n = Neg(x) [it] y = {node} }}"
    weights = {"three": np.ones(3, np.float32), "square": np.ones((3, 3), np.float32)}
    model = save_model(tmp_path / "m.onnx", text, **weights)
    plan = save_plan(tmp_path / "p.json", lane([[(processor, ["neg"]), (processor, ["it"])]]))
    np.savez(tmp_path / "in.npz", x=np.ones(5, np.float32), i=[9])
    said = cli("run", model, "--plan", plan, "--input", tmp_path / "in.npz", status=1).stderr
    assert f"failed: {FAILS_ON_A_FRAME[node]}" in said
    assert re.search(r"ONNX Runtime says: \w.{20}", said) and not ENGINE_SOURCE.search(said)


FAILS_TO_LOAD = [
    ("double", "Erf(x)", 17, "the Erf node 'it' has no kernel for its element types; export"),
    ("int64", "Sin(x)", 17, "the Sin node 'it' is given a type that it does not take"),
    ("float", "Mystery(x)", 17, "the Mystery node 'it' is of a type that this ONNX Runtime does"),
    ("float", "Neg(x)", 99, "the model is newer than this ONNX Runtime; export it with an older"),
    ("float", "LRN <size = 2> (x)", 17, "has attributes or inputs that are not supported"),
]


@pytest.mark.parametrize(("kind", "node", "opset", "words"), FAILS_TO_LOAD)
def test_so_does_a_model_that_does_not_load(tmp_path, kind, node, opset, words):
    text = f"g ({kind}[1, 2, 2, 2] x) => ({kind}[1, 2, 2, 2] y) {{ [it] y = {node} }}"
    model = save_model(tmp_path / "m.onnx", text, opset)
    message = refusal("tune", model, "-o", tmp_path)
    assert words in message and not ENGINE_SOURCE.search(message)
