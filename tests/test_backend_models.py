"""ONNX's own backend test models, cut at every operator."""

import random
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import assert_same, cli, operators_of, save_alternating_plan, uncut_outputs
from onnx import numpy_helper

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data"
SAMPLE = 150


@cache
def cases():
    return sorted(str(path.parent.relative_to(FOLDER)) for path in FOLDER.glob("*/*/model.onnx"))


def pytest_generate_tests(metafunc):
    everything = metafunc.config.getoption("--all-backend-models")
    metafunc.parametrize(
        "case", cases() if everything else random.Random(0).sample(cases(), SAMPLE)
    )


def read(folder, prefix, values):
    """The tensors in a folder by name. It skips the test unless all are numbers or booleans."""
    tensors = {}
    for i, value in enumerate(values):
        if not value.type.HasField("tensor_type"):
            pytest.skip("not a tensor")
        array = numpy_helper.to_array(onnx.load_tensor(folder / f"{prefix}_{i}.pb"))
        if array.dtype.kind not in "fiub" or array.dtype.isbuiltin != 1:
            pytest.skip("not a number or boolean of NumPy's")
        tensors[value.name] = array
    return tensors


def test_gives_the_expected_outputs(case, tmp_path):
    model, data = FOLDER / case / "model.onnx", FOLDER / case / "test_data_set_0"
    graph = onnx.load(model).graph
    weights = {tensor.name for tensor in graph.initializer}
    frame = read(data, "input", [value for value in graph.input if value.name not in weights])
    expected = read(data, "output", graph.output)
    try:
        assert_same(uncut_outputs(model, frame), expected, rtol=1e-3, atol=1e-5)
    except Exception:
        pytest.skip("ONNX Runtime does not pass it")

    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    given = ["--input", data] if frame else []
    cli("run", model, "--plan", plan, *given, "--output", tmp_path / "out.npz")
    assert_same(np.load(tmp_path / "out.npz"), expected, rtol=1e-3, atol=1e-5)
