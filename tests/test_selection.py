"""--precision and --exclude. Every CPU can compute in bf16 through ncnn, if a SoC file names it."""

import json
import os
from pathlib import Path

import numpy as np
import parapipe
import pytest
from conformance import save_soc
from helpers import (
    CORES,
    cli,
    cli_json,
    lane,
    needs_two_cores,
    operators_of,
    refusal,
    save_plan,
    write_json,
)
from layer_cases import save_with_weights

EXACT = {"name": "exact", "engine": "ncnn", "units": CORES[:1]}
HALF = EXACT | {"name": "half", "precision": "bf16"}


@pytest.fixture
def soc(tmp_path):
    return ["--soc", save_soc(tmp_path / "soc.json", EXACT, HALF)]


def processors_with_times(costs):
    return {name for op in json.loads(costs.read_text())["operators"] for name in op["ms"]}


def entries_of(found):
    return [entry for entry in found["plans"] + found["others"] if "predicted" in entry]


def test_by_default_nothing_computes_in_half_and_tune_says_what_it_would_gain(model, soc, tmp_path):
    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 10, *soc)
    assert processors_with_times(tmp_path / "costs.json") == {*CORES, "exact"}
    assert max(entry["measured"]["error"] for entry in entries_of(found)) < 1e-4
    (note,) = [note for note in found["notes"] if "--precision half" in note]
    assert "'half'" in note and "x the speed" in note


def test_half_is_offered_and_each_plan_shows_its_error(model, soc, tmp_path):
    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 10, "--precision", "half", *soc)
    errors = {entry["name"]: entry["measured"]["error"] for entry in entries_of(found)}
    assert 1e-4 < errors["uncut on half"] < 0.05 and errors["uncut on exact"] < 1e-4
    assert not [note for note in found["notes"] if "dropped" in note]


def test_verify_allows_a_plan_in_half_more_unless_told_otherwise(model, soc, tmp_path):
    plan = ["--plan", save_plan(tmp_path / "p.json", lane([[("half", operators_of(model))]]))]
    cli("verify", model, *plan, *soc)
    cli("verify", model, *plan, *soc, "--tolerance", 1e-4, status=1)


def test_the_operators_that_cause_the_error_stay_exact(soc, tmp_path):
    """bf16 has too few digits for a small number on top of a large one."""
    convolutions = [f"[conv{i}] t{i + 1} = Conv(t{i}, w16_16_1_1)" for i in range(8)]
    convolutions[4] = "[raise] up = Sub(t4, far) [lower] t5 = Add(up, far)"
    nodes = f"[first] t0 = Neg(x) {' '.join(convolutions)} [last] y = Neg(t8)"
    model = save_with_weights(tmp_path / "m.onnx", [1, 16, 8, 8], nodes, 4, far=np.float32(900))

    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 15, "--precision", "half", *soc)
    operators = json.loads((tmp_path / "costs.json").read_text())["operators"]
    assert {op["name"] for op in operators if "half" not in op["ms"]} == {"raise", "lower"}
    assert any("never run in bf16" in note and "'raise'" in note for note in found["notes"])
    assert not [note for note in found["notes"] if "dropped" in note]


@needs_two_cores
@pytest.mark.parametrize("name", ["ncnn", "onnxruntime", CORES[0], f"ncnn:{CORES[-1]}"])
def test_profile_leaves_out_an_engine_a_unit_or_a_processor(model, tmp_path, name):
    costs = tmp_path / "costs.json"
    cli("profile", model, "-o", costs, "--time-limit", 4, "--exclude", name, "--exclude", "acl")
    timed = processors_with_times(costs)
    assert timed
    for processor in json.loads(costs.read_text())["processors"]:
        names = [processor["name"], processor.get("engine", "onnxruntime"), *processor["units"]]
        assert (processor["name"] in timed) == (name not in names)


def test_tune_without_the_reference_engine(model, tmp_path):
    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 6, "--exclude", "onnxruntime")
    for entry in found["plans"]:
        with Path(entry["file"]).open() as plan:
            assert {processor["engine"] for processor in json.load(plan)["processors"]} == {"ncnn"}


@pytest.fixture
def costs(tmp_path):
    processors = [{"name": "big"}, {"name": "gpu", "engine": "acl", "device": "opencl"}]
    operators = [{"name": "a", "ms": {"big": 5, "gpu": 1}}, {"name": "b", "ms": {"big": 2}}]
    table = {"format": "parapipe-costs", "version": 1, "processors": processors}
    return write_json(tmp_path / "costs.json", table | {"operators": operators})


@pytest.mark.in_process
@pytest.mark.parametrize("name", ["gpu", "acl", ["gpu", "openvino"]])
def test_plan_leaves_them_out_too(costs, tmp_path, name):
    found = parapipe.plan(costs, tmp_path / "out", exclude=name, time_limit=1)
    assert [entry["name"] for entry in found["plans"]] == ["uncut on big"]


def test_a_name_that_excludes_nothing_or_too_much_is_refused(costs, model, tmp_path):
    assert "did you mean 'gpu'?" in refusal("plan", costs, "-o", tmp_path, "--exclude", "gpuu")
    assert "can run 'b'" in refusal("plan", costs, "-o", tmp_path, "--exclude", "big")
    assert "did you mean 'ncnn'?" in refusal("tune", model, "-o", tmp_path, "--exclude", "ncn")
    every_core = [f"--exclude=cpu{cpu}" for cpu in os.sched_getaffinity(0)]
    assert "leaves no CPU core" in refusal("tune", model, "-o", tmp_path, *every_core)


def test_an_ablation_names_only_known_techniques(costs, tmp_path, monkeypatch):
    monkeypatch.setenv("PARAPIPE_WITHOUT", "ilp,branches")
    assert cli_json("plan", costs, "-o", tmp_path, "--time-limit", 1)["solves"] == []
    monkeypatch.setenv("PARAPIPE_WITHOUT", "splits,luck")
    assert "not 'luck'" in refusal("plan", costs, "-o", tmp_path)
