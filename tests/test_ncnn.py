"""ncnn on the CPU, by itself and in one lane with ONNX Runtime."""

import json
import random
import time
from pathlib import Path

import numpy as np
import parapipe
import pytest
from conformance import OPERATORS, TakesWholeNetworks, save_inception, save_soc
from helpers import (
    CORES,
    TEAM,
    assert_same,
    cli,
    cli_json,
    in_a_forked_child,
    lane,
    needs_two_cores,
    operators_of,
    refusal,
    save_model,
    save_module,
    save_plan,
    threads,
    uncut_outputs,
)
from layer_cases import save_detector, save_quantised, save_with_weights
from onnxruntime.quantization import QuantType
from random_graphs import Layers, random_lane, random_split_lane

NCNN = {"name": "it", "engine": "ncnn", "units": CORES}
ON_A_CORE, ON_THE_TEAM = f"ncnn:{CORES[-1]}", f"ncnn:{TEAM}"


class TestNcnn(TakesWholeNetworks):
    @pytest.fixture(params=[CORES[:1], CORES], ids=["core", "team"])
    def processor(self, request):
        return NCNN | {"units": request.param}


class TestNcnnInBf16(TakesWholeNetworks):
    error = 5e-2

    @pytest.fixture
    def processor(self):
        return NCNN | {"precision": "bf16"}


def fixed_layers(seed):
    graph = Layers(seed)
    graph.batch = 2 if graph.batch == "n" else graph.batch
    return graph


def hand_refused_tasks_to_the_cpu(model, plan_file, lane):
    """Returns the runner, and how many tasks stay on ncnn."""
    tasks = [task for stage in lane["stages"] for task in stage["tasks"]]
    while True:
        try:
            runner = parapipe.Runner(model, save_plan(plan_file, lane))
            return runner, sum(task["processor"].startswith("ncnn") for task in tasks)
        except parapipe.InputError as error:
            _, found, rest = str(error).partition("cannot run task ")
            assert found, error
            refused = tasks[int(rest.partition(",")[0])]
            assert refused["processor"].startswith("ncnn"), error
            refused["processor"] = CORES[0]


@pytest.mark.in_process
@pytest.mark.parametrize("seed", range(60))
def test_random_plans_across_both_engines(seed, tmp_path, capfd):
    graph = fixed_layers(seed)
    model = graph.save(tmp_path / "m.onnx")
    make_lane = random_split_lane if seed % 2 else random_lane
    processors = [CORES[0], TEAM, ON_A_CORE, ON_A_CORE, ON_THE_TEAM]
    drawn = make_lane(random.Random(seed), cli_json("inspect", model)["operators"], processors)

    runner, on_ncnn = hand_refused_tasks_to_the_cpu(model, tmp_path / "p.json", drawn)
    frames = [graph.frame() for _ in range(4)]
    with runner:
        for frame, outputs in zip(frames, runner.map(frames), strict=True):
            expected = uncut_outputs(model, frame)
            largest = max(np.abs(array).max() for array in expected.values())
            assert_same(outputs, expected, rtol=1e-3, atol=1e-4 * largest)
    assert on_ncnn > 0
    assert "optimised by itself" not in capfd.readouterr().err


@pytest.mark.parametrize("units", [CORES[:1], CORES], ids=["core", "team"])
@pytest.mark.parametrize(
    "node",
    [
        "Conv <pads = [1, 1, 1, 1]> (x, w16_16_3_3, w16)",
        "Conv <pads = [0, 2, 3, 1], strides = [2, 3]> (x, w8_16_4_3)",
        "Conv <pads = [4, 0, 4, 0], dilations = [2, 1], group = 16> (x, w16_1_5_3)",
        "Conv <pads = [9, 0, 9, 0]> (x, w12_16_1_1)",
        "Conv(x, w4_16_1_1)",
    ],
)
def test_a_large_image_in_strips(tmp_path, units, node):
    nodes = f"c = {node} s = Sigmoid(c) y = Mul(c, s)"
    model = save_with_weights(tmp_path / "m.onnx", [2, 16, 173, 101], nodes, 4)
    TakesWholeNetworks().check_uncut(model, NCNN | {"units": units})


def test_profile_finds_that_it_takes_all_of_a_detector(tmp_path):
    model = save_detector(tmp_path / "m.onnx")
    cli("profile", model, "-o", tmp_path / "costs.json", "--time-limit", 8)
    table = json.loads((tmp_path / "costs.json").read_text())
    assert all(ON_A_CORE in operator["ms"] for operator in table["operators"])

    # Images of whole blocks pass as they are. The head's tensors do not, and are charged for it.
    unblocked = {edge["from"] for edge in table["edges"] if edge.get("unblocked")}
    assert "Reshape:cells" in unblocked and "Conv:fine" not in unblocked
    by_name = {processor["name"]: processor for processor in table["processors"]}
    assert by_name[ON_A_CORE]["conversion_ms_per_mb"] > 0
    assert "round_trip_ms_per_mb" not in by_name[ON_A_CORE]


def test_tune_tries_each_engines_own_best(model, tmp_path):
    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 15)
    names = [entry["name"] for entry in found["plans"] + found["others"]]
    assert any(name.startswith("uncut on ncnn:") for name in names)
    assert any(name.startswith("uncut on cpu") for name in names)
    assert not [note for note in found["notes"] if "dropped" in note]


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("seed", range(4))
def test_a_quantised_model_on_both_engines_and_in_parts(tmp_path, activations, seed):
    model = save_quantised(tmp_path / "m.onnx", activations)
    operators = cli_json("inspect", model)["operators"]
    assert all(o.get("divides") for o in operators if o["type"].startswith("Conv"))
    drawn = random_split_lane(random.Random(seed), operators, [CORES[0], TEAM, ON_THE_TEAM])
    assert cli_json("verify", model, "--plan", save_plan(tmp_path / "p.json", drawn))["equal"]


def test_parts_of_a_quantised_model_keep_the_integer_kernels(tmp_path):
    model = save_quantised(tmp_path / "m.onnx")
    drawn = random_split_lane(random.Random(1), cli_json("inspect", model)["operators"], CORES)
    assert drawn["splits"]
    cli("verify", model, "--plan", save_plan(tmp_path / "p.json", drawn), "--tolerance", 1e-6)


@needs_two_cores
@pytest.mark.in_process
def test_all_plans_share_one_thread_for_each_further_core_and_it_sleeps(tmp_path):
    model = save_module(tmp_path / "m.onnx", side=64)
    plan = save_plan(tmp_path / "p.json", lane([[(ON_THE_TEAM, [n]) for n in operators_of(model)]]))
    frame = {"x": np.ones((1, 3, 64, 64), np.float32)}
    before = threads()
    with parapipe.Runner(model, plan) as first, parapipe.Runner(model, plan) as second:
        assert_same(first.run(frame), second.run(frame))
        started = threads() - before
        assert len(started) == len(CORES)

        def states():
            lines = [Path(f"/proc/self/task/{thread}/stat").read_text() for thread in started]
            return {line.rpartition(")")[2].split()[0] for line in lines}

        give_up = time.monotonic() + 60
        while states() != {"S"}:
            assert time.monotonic() < give_up
    assert threads() <= before


@pytest.mark.in_process
@pytest.mark.parametrize("keeps_file", [True, False])
def test_a_team_goes_on_in_a_forked_child(tmp_path, keeps_file):
    model = save_inception(tmp_path / "m.onnx")
    plan = save_plan(tmp_path / "p.json", lane([[(ON_THE_TEAM, OPERATORS)]]))
    frame = {"x": np.ones((1, 3, 27, 31), np.float32)}
    with parapipe.Runner(model, plan) as runner:
        expected = runner.run(frame)
        if not keeps_file:
            model.unlink()
        in_a_forked_child(lambda: assert_same(runner.run(frame), expected))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"device": "metal"}, "ncnn has the devices 'cpu', 'vulkan'"),
        ({"device": "vulkan.200", "units": ["gpu"]}, "finds no device 'vulkan.200'"),
        ({"options": {"threads": "2"}}, "ncnn has no options"),
        ({"precision": "fp8"}, 'expected "exact", "fp16" or "bf16"'),
        ({"engine": "onnxruntime", "precision": "fp16"}, "cannot have a precision"),
    ],
)
def test_a_processor_that_it_does_not_have_is_refused(tmp_path, entry, message):
    plan = save_plan(tmp_path / "p.json", lane([[("it", OPERATORS)]]))
    soc = save_soc(tmp_path / "soc.json", NCNN | entry)
    assert message in refusal(
        "run", save_inception(tmp_path / "m.onnx"), "--plan", plan, "--soc", soc
    )


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_integers_are_not_interpolated_as_if_they_were_fractions(tmp_path, operator, opset):
    graph = f"""g (uint8[1, 8, 4, 4] x) => (float[1, 8, 8, 8] y) {{
        larger = {operator} <mode = "linear"> (x, scales)
        y = Cast <to = 1> (larger) }}"""
    model = save_model(tmp_path / "m.onnx", graph, opset, scales=np.float32([1, 1, 2, 2]))
    plan = save_plan(tmp_path / "p.json", lane([[(ON_A_CORE, operators_of(model))]]))
    assert "not covered for integers" in refusal("run", model, "--plan", plan)


def test_open_sizes_are_refused_by_name(tmp_path):
    model = save_module(tmp_path / "m.onnx", batch="n")
    plan = save_plan(tmp_path / "p.json", lane([[(ON_A_CORE, operators_of(model))]]))
    assert "'x' is not a float32 or 8-bit tensor of fixed size" in refusal(
        "run", model, "--plan", plan
    )
