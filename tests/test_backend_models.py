"""ONNX's own backend test models, cut at every operator."""

import random
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import (
    TEAM,
    assert_same,
    cli,
    lane,
    needs_two_cores,
    operators_of,
    save_alternating_plan,
    save_plan,
    uncut_outputs,
)
from onnx import helper, numpy_helper
from team_models import run_plan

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


def read_case(case):
    """The model's file, its frame and the expected outputs."""
    model, data = FOLDER / case / "model.onnx", FOLDER / case / "test_data_set_0"
    graph = onnx.load(model).graph
    weights = {tensor.name for tensor in graph.initializer}
    frame = read(data, "input", [value for value in graph.input if value.name not in weights])
    expected = read(data, "output", graph.output)
    try:
        assert_same(uncut_outputs(model, frame), expected, rtol=1e-3, atol=1e-5)
    except Exception:
        pytest.skip("ONNX Runtime does not pass it")
    return model, frame, expected


def test_gives_the_expected_outputs(case, tmp_path):
    model, frame, expected = read_case(case)
    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    given = ["--input", model.with_name("test_data_set_0")] if frame else []
    cli("run", model, "--plan", plan, *given, "--output", tmp_path / "out.npz")
    assert_same(np.load(tmp_path / "out.npz"), expected, rtol=1e-3, atol=1e-5)


@needs_two_cores
def test_so_does_it_in_the_session_that_a_teams_tasks_share(case, tmp_path):
    """Most of the models have one operator, so a second is added to make another task."""
    original, frame, expected = read_case(case)
    proto, model = onnx.load(original), tmp_path / "m.onnx"
    proto.graph.node.append(helper.make_node("Softplus", ["extra in"], ["extra out"]))
    for ports, name in [(proto.graph.input, "extra in"), (proto.graph.output, "extra out")]:
        ports.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]))
    onnx.save(proto, model)

    plan = save_plan(tmp_path / "p.json", lane([[(TEAM, [op]) for op in operators_of(model)]]))
    outputs = run_plan(model, plan, frame | {"extra in": np.float32([0])})
    assert_same(outputs, expected | {"extra out": np.log(np.float32([2]))}, rtol=1e-3, atol=1e-5)
