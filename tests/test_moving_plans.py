"""A runner that moves among the plans of a folder, and plans that move to other cores."""

import json
import os
import subprocess
import threading
import time

import parapipe
import pytest
from fake_devices import FakeDevice
from helpers import (
    CORES,
    CPUS,
    TEAM,
    assert_same,
    cli,
    cli_json,
    image,
    in_a_forked_child,
    lane,
    needs_two_cores,
    refusal,
    save_deployment,
    save_plan,
    uncut_outputs,
    write_json,
)

pytestmark = [pytest.mark.in_process, needs_two_cores]
OPERATORS = ["stem", "left", "right", "join", "pool"]
EDGES = [("stem", "left"), ("stem", "right"), ("left", "join"), ("right", "join"), ("join", "pool")]


def uncut_on(processor):
    return lane([[(processor, OPERATORS)]], 1)


def test_one_frame_gets_the_latency_plan_and_a_backlog_the_throughput_plan(model, tmp_path):
    may_go_on = threading.Event()
    device = FakeDevice(spoil=lambda result: may_go_on.wait() and result)
    save_plan(tmp_path / "latency.json", uncut_on("npu"))
    save_plan(tmp_path / "throughput.json", *map(uncut_on, CORES))
    frames = [{"x": image(seed)} for seed in range(3)]

    with parapipe.Runner(model, tmp_path, devices=[device]) as runner:
        for number, frame in enumerate(frames):
            runner.submit(frame, number)
        assert runner.stats()["plan"].startswith("2 replicas")
        may_go_on.set()
        for number, result in zip(range(3), runner.results(), strict=False):
            assert result.tag == number
            assert_same(result.outputs, uncut_outputs(model, frames[number]))

        for _ in range(4):
            runner.run(frames[0])
        assert (runner.stats()["plan"], runner.stats()["plan_switches"]) == ("uncut on npu", 2)


def test_a_tuned_folder_gives_right_outputs_in_order_under_any_load(model, tmp_path):
    cli("tune", model, "-o", tmp_path / "out", "--time-limit", 4)
    frames = [{"x": image(seed)} for seed in range(20)]
    expected = [uncut_outputs(model, frame) for frame in frames]

    with parapipe.Runner(model, tmp_path / "out") as runner:

        def check():
            for outputs, wanted in zip(runner.map(frames * 3), expected * 3, strict=True):
                assert_same(outputs, wanted)
            for frame, wanted in zip(frames, expected, strict=True):
                assert_same(runner.run(frame), wanted)

        check()
        check()
        stats = runner.stats()
        assert stats["frames"] == 160 and stats["drift"] > -1
        assert 'parapipe_frames_total{stream="model"} 160' in runner.prometheus()


def test_a_forked_child_has_both_plans(model, tmp_path):
    save_plan(tmp_path / "latency.json", uncut_on(TEAM))
    save_plan(tmp_path / "throughput.json", *map(uncut_on, CORES))
    expected = uncut_outputs(model, {"x": image()})
    with parapipe.Runner(model, tmp_path) as runner:

        def check():
            for outputs in runner.map([{"x": image()}] * 50):
                assert_same(outputs, expected)

        in_a_forked_child(check)


@pytest.mark.parametrize("lists_task_times", [True, False])
def test_a_device_that_stays_slow_is_left_for_a_spare_plan(model, tmp_path, lists_task_times):
    """The table gives the cores far more time than they need, so that only the device is slow."""
    table = {
        "format": "parapipe-costs",
        "version": 1,
        "processors": [
            {"name": CORES[0], "kind": "cpu"},
            {"name": "npu", "kind": "npu", "engine": "plugin", "device": "npu"},
        ],
        "operators": [{"name": name, "ms": {CORES[0]: 10, "npu": 0.2}} for name in OPERATORS],
        "edges": [{"from": source, "to": target, "bytes": 1} for source, target in EDGES],
    }
    costs = write_json(tmp_path / "costs.json", table)
    parapipe.plan(costs, tmp_path, exclude=CORES[0])
    for file in [] if lists_task_times else tmp_path.glob("**/*.json"):
        write_json(file, {k: v for k, v in json.loads(file.read_text()).items() if k != "task_ms"})
    expected = uncut_outputs(model, {"x": image()})

    with parapipe.Runner(model, tmp_path, devices=[FakeDevice(run_s=0.15)]) as runner:
        give_up = time.monotonic() + 120
        while runner.stats()["plan"] == "uncut on npu" and time.monotonic() < give_up:
            assert_same(runner.run({"x": image()}), expected)
        stats = runner.stats()
    assert stats["plan"] == f"uncut on {CORES[0]}"
    assert stats["units"]["npu"]["drift"] > 100


def test_a_folder_without_plans_is_refused(model, tmp_path):
    with pytest.raises(parapipe.InputError, match=r"no latency\.json"):
        parapipe.Runner(model, tmp_path)


@pytest.mark.parametrize("prefix", ["", "ncnn:"])
def test_a_moved_plan_runs_on_its_new_core_where_the_old_one_is_not_allowed(
    model, tmp_path, prefix
):
    plan = save_plan(tmp_path / "plan.json", uncut_on(prefix + CORES[0]))
    trace = tmp_path / "trace.json"
    command = ["parapipe", "run", model, "--plan", plan, "--cores", str(CPUS[1]), "--trace", trace]
    subprocess.run(command, check=True, preexec_fn=lambda: os.sched_setaffinity(0, CPUS[1:]))
    (task,) = (e["args"] for e in json.loads(trace.read_text())["traceEvents"] if e["ph"] == "X")
    assert (task["cpu"], task["processor"]) == (CPUS[1], prefix + CORES[1])
    cli("verify", model, "--plan", plan, "--cores", CPUS[1])


def test_folders_and_deployments_move_too(model, tmp_path):
    for end in ("latency", "throughput"):
        save_plan(tmp_path / f"{end}.json", uncut_on(CORES[0]))
    stream = {"name": "a", "model": model.name, "plan": "latency.json"}
    file = save_deployment(tmp_path / "d.json", stream)

    with (
        parapipe.Runner(model, tmp_path, cores=CPUS[1:]) as runner,
        parapipe.Deployment(file, cores=CPUS[1:]) as chip,
    ):
        for moved in (runner, chip["a"]):
            assert_same(moved.run({"x": image()}), uncut_outputs(model, {"x": image()}))
            assert list(moved.stats()["units"]) == CORES[1:]


def test_a_plan_is_not_squeezed_onto_fewer_cores(model, plan):
    assert "--exclude" in refusal("run", model, "--plan", plan, "--cores", CPUS[0])


def test_tune_keeps_to_max_cpu(model, tmp_path):
    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 4, "--max-cpu", 1)
    for plan in found["plans"]:
        processors = json.loads((tmp_path / plan["file"]).read_text())["processors"]
        assert len({unit for processor in processors for unit in processor["units"]}) == 1
