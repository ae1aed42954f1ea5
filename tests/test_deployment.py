"""Deployments as they run: from `tune`, in Python, and under `bench`."""

import gc
import itertools
import json
import re
import subprocess
import sys
import threading

import numpy as np
import parapipe
import pytest
from fake_devices import FakeDevice
from helpers import (
    CORES,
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
    save_model,
    save_module,
    save_plan,
    save_workload,
    threads,
    uncut_outputs,
)

pytestmark = pytest.mark.in_process
OPERATORS = ["stem", "left", "right", "join", "pool"]
ODD_NAME = 'say "hi"\\\n</script>é'


@pytest.fixture
def deploy(tmp_path, model, plan):
    def save(*streams):
        usual = {"model": model.name, "plan": plan.name}
        return save_deployment(tmp_path / "deployment.json", *(usual | s for s in streams))

    return save


def test_tune_gives_a_deployment_that_runs_right_wherever_the_project_moves(tmp_path, monkeypatch):
    project = tmp_path / "project"
    project.mkdir()
    save_module(project / "large.onnx", side=32)
    save_module(project / "open.onnx", batch="N")
    save_workload(
        project / "workload.json",
        {"name": "front", "model": "large.onnx", "fps": 10, "deadline_ms": 500},
        {"name": ODD_NAME, "model": "./large.onnx"},
        {
            "name": "faces",
            "model": "open.onnx",
            "follows": "front",
            "shapes": {"x": [2, 3, 16, 16]},
        },
    )
    found = cli_json("tune", project / "workload.json", "-o", project / "out", "--time-limit", 10)
    assert found["basis"] == "measured"
    assert all(stream["measured"]["frames"] > 0 for stream in found["streams"])
    assert len(list(project.glob("out/streams/costs-*"))) == 2

    monkeypatch.chdir("/")
    moved = project.rename(tmp_path / "moved")
    with parapipe.Deployment(moved / "out/deployment.json") as chip:
        assert list(chip) == ["front", ODD_NAME, "faces"]
        for name, file, frame in [
            ("front", "large.onnx", {"x": image(side=32)}),
            (ODD_NAME, "large.onnx", {"x": image(1, side=32)}),
            ("faces", "open.onnx", {"x": image(batch=2)}),
        ]:
            assert_same(chip[name].run(frame), uncut_outputs(moved / file, frame))


def test_a_plan_from_profiled_costs_finds_the_model_beside_them(model, tmp_path):
    cli("profile", model, "-o", tmp_path / "costs.json", "--time-limit", 2)
    stream = {"name": "only", "costs": "costs.json", "fps": 5}
    parapipe.plan(save_workload(tmp_path / "workload.json", stream), tmp_path / "out")
    with parapipe.Deployment(tmp_path / "out") as chip:
        assert_same(chip["only"].run({"x": image()}), uncut_outputs(model, {"x": image()}))
        assert chip["only"].stats()["drift"] is not None


def test_a_device_joins_the_tuning_of_a_workload(model, tmp_path):
    streams = [{"name": name, "model": model.name, "fps": 5} for name in "ab"]
    workload = save_workload(tmp_path / "workload.json", *streams)
    device = FakeDevice()
    found = parapipe.tune(workload, tmp_path / "out", time_limit=8, devices=[device])
    assert "npu" in [unit["name"] for unit in found["predicted"]["units"]]
    with parapipe.Deployment(found["deployment"], devices=[device]) as chip:
        for runner in chip.values():
            assert_same(runner.run({"x": image()}), uncut_outputs(model, {"x": image()}))


def test_a_fast_camera_drops_only_its_own_frames(deploy, tmp_path):
    """The device holds the first frame until all the others have been handed in."""
    may_go_on = threading.Event()
    device = FakeDevice(spoil=lambda result: may_go_on.wait() and result)
    on_npu = save_plan(tmp_path / "npu.json", lane([[("npu", OPERATORS)]], 1)).name
    streams = [
        {"name": "fast", "fps": 100, "plan": on_npu, "when_full": "drop"},
        {"name": "slow", "fps": 1, "plan": on_npu, "when_full": "drop"},
    ]
    with parapipe.Deployment(deploy(*streams), devices=[device]) as chip:
        for number in range(40):
            chip["slow" if number % 20 == 10 else "fast"].submit({"x": image()}, number)
        may_go_on.set()
        for runner in chip.values():
            runner.finish()

        kept = {name: [r.tag for r in chip[name].results() if r.outputs] for name in chip}
        assert kept == {"fast": [0, 39], "slow": [10, 30]}
        assert [stream["dropped"] for stream in chip.stats()["streams"].values()] == [36, 0]
        assert len(device.pieces) == 1

        chip["fast"].close()
        assert chip["slow"].run({"x": image()})


def test_a_failure_a_full_queue_and_a_closed_stream_leave_the_rest_alone(deploy, model, tmp_path):
    text = "g (int64[1] i) => (float[1] y) { [look] y = Gather(table, i) }"
    save_model(tmp_path / "look.onnx", text, table=np.float32([5, 6]))
    save_plan(tmp_path / "look.json", lane([[(CORES[0], ["look"])]]))
    failing = {"name": "failing", "model": "look.onnx", "plan": "look.json", "fps": 1000}
    file = deploy(failing, {"name": "unread", "fps": 1000}, {"name": "closed"}, {"name": "well"})
    frame = {"x": image()}

    with parapipe.Deployment(file) as chip:
        for _ in range(1024):
            chip["unread"].submit(frame)
        blocked = threading.Thread(target=chip["unread"].submit, args=[frame])
        blocked.start()
        chip["closed"].submit(frame)
        chip["closed"].close()
        for _ in range(20):
            with pytest.raises(parapipe.RunError):
                chip["failing"].run({"i": np.int64([9])})
            assert_same(chip["well"].run(frame), uncut_outputs(model, frame))

        assert blocked.is_alive()
        assert next(chip["unread"].results()).outputs
        blocked.join()
        assert chip["failing"].run({"i": np.int64([1])})["y"] == 6
        stats = chip["failing"].stats()
        assert (stats["submitted"], stats["frames"], stats["failed"]) == (21, 1, 20)


def test_stats_count_missed_deadlines_and_reach_prometheus(deploy):
    file = deploy({"name": ODD_NAME, "deadline_ms": 0.001}, {"name": "lax", "deadline_ms": 1e6})
    with parapipe.Deployment(file) as chip:
        assert chip["lax"].stats()["p50_ms"] is None
        for runner in chip.values():
            assert len(list(runner.map([{"x": image()}] * 7))) == 7
    stats = chip.stats()
    assert [stream["missed_deadlines"] for stream in stats["streams"].values()] == [7, 0]
    lax = stats["streams"]["lax"]
    assert 0 < lax["p50_ms"] <= lax["p95_ms"] <= lax["p99_ms"]
    assert sorted(stats["units"]) == sorted(CORES)
    for name, unit in stats["units"].items():
        assert 0 < lax["units"][name]["busy_s"] < unit["busy_s"] and 0 < unit["load"] <= 1

    lines = chip.prometheus().split("\n")[:-1]
    label = r'\w+="(\\[\\"n]|[^\\"\n])*"'
    sample = rf"parapipe_\w+\{{{label}(,{label})?\}} [-+.\de]+"
    assert all(re.fullmatch(rf"# (HELP|TYPE) parapipe_\w+ .+|{sample}", line) for line in lines)
    assert r'parapipe_missed_deadlines_total{stream="say \"hi\"\\\n</script>é"} 7' in lines
    assert 'parapipe_latency_seconds_count{stream="lax"} 7' in lines
    assert len(set(lines)) == len(lines)


@needs_two_cores
def test_a_deployment_has_one_worker_for_each_core_and_a_stream_outlives_it(deploy, model):
    before = threads()
    chip = parapipe.Deployment(deploy(*({"name": str(number)} for number in range(6))))
    assert len(threads() - before) == 2
    with pytest.raises(parapipe.InputError, match="no stream 'six'"):
        chip["six"]
    assert "six" not in chip

    runner = chip["3"]
    del chip
    gc.collect()
    assert_same(runner.run({"x": image()}), uncut_outputs(model, {"x": image()}))


def test_a_forked_child_can_use_every_stream(deploy, model):
    frame = {"x": image()}
    expected = uncut_outputs(model, frame)
    with parapipe.Deployment(deploy({"name": "a", "fps": 10}, {"name": "b"})) as chip:
        chip["a"].run(frame)

        def check():
            assert chip["a"].stats()["frames"] == 0
            for runner in chip.values():
                assert_same(runner.run(frame), expected)
            assert chip["a"].stats()["frames"] == 1

        in_a_forked_child(check)


@needs_two_cores
@pytest.mark.measures_memory
@pytest.mark.parametrize(
    "processors", [CORES * 2, [TEAM] * 4, [f"ncnn:{core}" for core in CORES] * 2]
)
@pytest.mark.parametrize(
    ("kind", "frame", "weight"),
    [("MatMul", "1, 4096", (4096, 4096)), ("Conv", "1, 4096, 1, 1", (4096, 4096, 1, 1))],
)
def test_streams_of_one_model_hold_its_weights_once(tmp_path, processors, kind, frame, weight):
    text = f"g (float[{frame}] x) => (float[{frame}] y) {{ [op] y = {kind}(x, w) }}"
    save_model(tmp_path / "m.onnx", text, w=np.ones(weight, np.float32))
    streams = [
        {"name": str(n), "model": "m.onnx", "plan": f"{n}.json"} for n in range(len(processors))
    ]
    for stream, processor in zip(streams, processors, strict=True):
        save_plan(tmp_path / stream["plan"], lane([[(processor, ["op"])]]))
    script = """
import resource, sys, parapipe
chip = parapipe.Deployment(sys.argv[1])
print(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
"""

    def resident(count):
        file = save_deployment(tmp_path / "deployment.json", *streams[:count])
        return int(subprocess.check_output([sys.executable, "-c", script, file]))

    resident(4)  # this fills the cache
    # To share a packed weight among teams, ONNX Runtime needs its original form too, once.
    fewest = 2 if (kind, processors[0]) == ("MatMul", TEAM) else 1
    assert resident(4) - resident(fewest) < 4 * np.prod(weight) / 2


def test_bench_feeds_each_stream_at_its_rate_and_traces_all_on_one_timeline(deploy, tmp_path):
    file = deploy(
        {"name": "camera", "fps": 20, "deadline_ms": 0.001},
        {"name": "follower", "follows": "camera", "per_result": 1.5, "deadline_ms": 1e6},
        {"name": ODD_NAME},
    )
    found = cli_json("bench", file, "--seconds", 1, "--trace", tmp_path / "trace.json")
    camera, follower, rest = found["streams"]
    assert (camera["frames"], camera["missed_deadlines"], camera["on_time"]) == (20, 20, 0)
    assert (follower["frames"], follower["dropped"]) == (30, 0)
    assert rest["frames"] > 0 and rest["p50_ms"] <= rest["p99_ms"]

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tasks = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    assert {task["args"]["stream"] for task in tasks} == {"camera", "follower", ODD_NAME}
    assert len({task["tid"] for task in tasks}) == len(CORES)
    for one, following in itertools.pairwise(tasks):
        assert one["tid"] != following["tid"] or one["ts"] + one["dur"] <= following["ts"] + 0.01


def test_bench_holds_a_stream_with_no_rate_back_for_its_follower(deploy):
    file = deploy({"name": "leader"}, {"name": "follower", "follows": "leader", "per_result": 20})
    leader, follower = cli_json("bench", file, "--seconds", 2)["streams"]
    assert follower["frames"] == 20 * leader["frames"] and follower["on_time"] > 0.5


@pytest.mark.parametrize("flags", [[], ["--drop"]])
def test_bench_ends_and_counts_every_frame_of_a_hopeless_rate(deploy, flags):
    file = deploy({"name": "flood", "fps": 1e6, "deadline_ms": 1})
    (flood,) = cli_json("bench", file, "--seconds", 0.3, *flags)["streams"]
    assert flood["frames"] == pytest.approx(300_000, abs=1)
    assert flood["on_time"] < 0.5 and (flood["dropped"] > 0) == bool(flags)


def test_mistakes_name_the_stream_and_harm_no_file(deploy, model, plan):
    with pytest.raises(parapipe.InputError, match=r"stream 'b'.*absent\.onnx"):
        parapipe.Deployment(deploy({"name": "a"}, {"name": "b", "model": "absent.onnx"}))
    file = deploy({"name": "a"})
    with pytest.raises(parapipe.InputError, match="'block' or 'drop'"):
        parapipe.Deployment(file, when_full="skip")
    with pytest.raises(parapipe.InputError, match="with Deployment"):
        parapipe.Runner(model, file.parent)

    assert "--plan is required" in refusal("bench", model)
    assert "own 'fps'" in refusal("bench", file, "--rate", 3)
    for read in (file, model, plan):
        assert read.name in refusal("bench", file, "--trace", read)
