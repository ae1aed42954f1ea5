"""`plan` on workloads of made-up cost tables, whose right answers can be worked out by hand."""

import json
from pathlib import Path

import parapipe
import pytest
from helpers import cli, cli_json, refusal, save_workload, write_json


@pytest.fixture
def costs(tmp_path):
    def save(name, ms, watts=None, operators=1, **fields):
        """A chain of equal operators. `ms` is the whole model's time on each processor."""
        each = {"ms": {p: time / operators for p, time in ms.items()}}
        if watts:
            each["mj"] = {p: time * watts[p] for p, time in each["ms"].items()}
        table = {
            "format": "parapipe-costs",
            "version": 1,
            "processors": [{"name": p, "kind": p.rstrip("0123456789")} for p in ms],
            "operators": [{"name": f"op{i}", **each} for i in range(operators)],
            "edges": [
                {"from": f"op{i}", "to": f"op{i + 1}", "bytes": 1} for i in range(operators - 1)
            ],
        }
        return write_json(tmp_path / f"{name}.json", table | fields).name

    return save


@pytest.fixture
def plan_streams(tmp_path):
    def plan(*streams, flags=(), status=0):
        workload = save_workload(tmp_path / "workload.json", *streams)
        return cli_json("plan", workload, "-o", tmp_path / "out", *flags, status=status)

    return plan


def tasks_of(stream):
    lanes = json.loads(Path(stream["file"]).read_text())["lanes"]
    return [task for lane in lanes for stage in lane["stages"] for task in stage["tasks"]]


def processors_of(stream):
    return {task["processor"] for task in tasks_of(stream)}


def test_the_stream_that_needs_the_accelerator_gets_it(costs, plan_streams):
    found = plan_streams(
        {"name": "easy", "costs": costs("a", {"cpu0": 20, "npu": 9}), "fps": 40, "deadline_ms": 25},
        {"name": "hard", "costs": costs("b", {"cpu0": 90, "npu": 9}), "fps": 90, "deadline_ms": 11},
    )
    assert [processors_of(stream) for stream in found["streams"]] == [{"cpu0"}, {"npu"}]
    loads = {unit["name"]: unit["load"] for unit in found["predicted"]["units"]}
    assert loads == pytest.approx({"cpu0": 0.8, "npu": 0.81})


@pytest.mark.parametrize(("deadline", "chosen", "watts"), [(50, "dsp", 0.4), (39, "gpu", 0.8)])
def test_it_spends_the_least_energy_that_the_deadline_allows(
    costs, plan_streams, deadline, chosen, watts
):
    table = costs("a", {"cpu0": 20, "gpu": 10, "dsp": 40}, {"cpu0": 6, "gpu": 8, "dsp": 1})
    found = plan_streams({"name": "a", "costs": table, "fps": 10, "deadline_ms": deadline})
    assert (found["minimised"], processors_of(found["streams"][0])) == ("energy", {chosen})
    assert found["predicted"]["power_w"] == pytest.approx(watts)


def test_without_energies_it_spends_the_least_cpu_time(costs, plan_streams):
    table = costs("a", {"cpu0": 5, "gpu": 30})
    found = plan_streams({"name": "a", "costs": table, "fps": 10, "deadline_ms": 50})
    assert (found["minimised"], processors_of(found["streams"][0])) == ("cpu", {"gpu"})


def test_a_long_task_is_cut_only_where_an_urgent_stream_shares_its_unit(costs, plan_streams):
    urgent = {"name": "urgent", "costs": costs("a", {"cpu0": 2}), "fps": 50, "deadline_ms": 8}
    lax = {"name": "lax", "costs": costs("b", {"cpu0": 100}, operators=50), "fps": 5}
    found = plan_streams(urgent, lax)
    assert max(len(task["operators"]) for task in tasks_of(found["streams"][1])) * 2 <= 8 - 2
    assert found["streams"][0]["predicted"]["latency_ms"] <= 8

    elsewhere = lax | {"costs": costs("c", {"cpu1": 100}, operators=50)}
    assert len(tasks_of(plan_streams(urgent, elsewhere)["streams"][1])) == 1


def test_a_rate_beyond_one_unit_gets_replicas(costs, plan_streams):
    table = costs("a", {"cpu0": 10, "cpu1": 10})
    found = plan_streams({"name": "a", "costs": table, "fps": 190, "deadline_ms": 12})
    assert processors_of(found["streams"][0]) == {"cpu0", "cpu1"}


def test_a_follower_has_its_leaders_rate_times_its_mean(costs, plan_streams):
    table = costs("a", {"cpu0": 4})
    found = plan_streams(
        {"name": "text", "costs": table, "follows": "faces", "per_result": 0.5},
        {"name": "faces", "costs": table, "follows": "detect", "per_result": 3},
        {"name": "detect", "costs": table, "fps": 20},
    )
    assert [stream["fps"] for stream in found["streams"]] == [30, 60, 20]
    assert found["predicted"]["units"][0]["load"] == pytest.approx(110 * 0.004)


def test_a_stream_with_no_rate_takes_what_is_left(costs, plan_streams):
    table = costs("a", {"cpu0": 10, "cpu1": 10})
    found = plan_streams(
        {"name": "rest", "costs": table}, {"name": "camera", "costs": table, "fps": 30}
    )
    assert found["streams"][0]["predicted"]["fps"] == pytest.approx(170)


def test_such_a_stream_goes_no_faster_than_its_followers(costs, plan_streams):
    table = costs("a", {"cpu0": 10})
    follower = {"name": "b", "costs": table, "follows": "a", "per_result": 3}
    found = plan_streams({"name": "a", "costs": table}, follower)
    assert [stream["predicted"]["fps"] for stream in found["streams"]] == pytest.approx([25, 75])


@pytest.mark.parametrize(("deadline", "status"), [(6000, 1), (11000, 0)])
def test_a_slow_frame_meets_a_fast_stream_for_all_its_time(costs, plan_streams, deadline, status):
    """The fast stream leaves 30% of the core, in which 3 s of work take 10 s."""
    fast = {"name": "fast", "costs": costs("a", {"cpu0": 7}), "fps": 100, "deadline_ms": 100}
    slow = {"name": "slow", "costs": costs("b", {"cpu0": 3000}, operators=100), "fps": 0.02}
    plan_streams(fast, slow | {"deadline_ms": deadline}, status=status)


def test_an_overload_names_the_stream_and_the_unit_and_the_rates_that_fit(
    costs, plan_streams, tmp_path
):
    streams = [
        {"name": "calm", "costs": costs("a", {"cpu0": 10}), "fps": 20},
        {"name": "greedy", "costs": costs("b", {"npu": 10}), "fps": 150},
    ]
    shortage = plan_streams(*streams, status=1)["shortage"]
    assert (shortage["stream"], shortage["unit"], shortage["load"]) == ("greedy", "npu", 1.5)
    calm, greedy = shortage["would_fit"]
    assert calm["fps"] == 20 and 95 <= greedy["fps"] <= 100
    assert not (tmp_path / "out/deployment.json").exists()

    message = cli("plan", tmp_path / "workload.json", "-o", tmp_path / "out", status=1).stderr
    assert all(word in message for word in ["'greedy'", "'npu'", f"{greedy['fps']:g} frames/s"])
    with pytest.raises(parapipe.RunError, match="'greedy'"):
        parapipe.plan(tmp_path / "workload.json", tmp_path / "out")
    plan_streams(streams[0], streams[1] | greedy)


def test_a_deadline_that_no_rate_would_meet_gets_one_that_would(costs, plan_streams):
    urgent = {"name": "urgent", "costs": costs("a", {"npu": 2}), "fps": 10, "deadline_ms": 8}
    uncuttable = {"name": "lax", "costs": costs("b", {"npu": 30}), "fps": 1}
    shortage = plan_streams(urgent, uncuttable, status=1)["shortage"]
    assert (shortage["stream"], shortage["unit"]) == ("urgent", "npu")
    assert shortage["would_fit"][0] == {"name": "urgent", "fps": 10, "deadline_ms": 32.6}


def test_limits_hold_for_all_streams_together(costs, plan_streams):
    table = costs("a", {"cpu0": 10, "gpu": 20}, {"cpu0": 1, "gpu": 5})
    streams = [{"name": name, "costs": table, "fps": 40} for name in "ab"]
    assert plan_streams(*streams)["predicted"]["cpu_cores"] == pytest.approx(0.8)
    assert plan_streams(*streams, flags=["--max-cpu", 0.5])["predicted"]["cpu_cores"] <= 0.5
    assert plan_streams(*streams, flags=["--max-cpu", 0.1], status=1)["shortage"]["would_fit"]
    assert plan_streams(*streams, flags=["--max-power", 0.7], status=1)["shortage"]["would_fit"]
    assert (
        plan_streams(*streams, flags=["--exclude", "cpu0"], status=1)["shortage"]["unit"] == "gpu"
    )


def test_a_limit_blames_the_stream_that_uses_it(costs, plan_streams, tmp_path):
    on_npu = {"name": "on npu", "costs": costs("a", {"npu": 10}), "fps": 90}
    on_cpu = {"name": "on cpu", "costs": costs("b", {"cpu0": 10})}
    found = plan_streams(on_npu, on_cpu, flags=["--max-cpu", 0.2], status=1)
    assert found["shortage"] == {"stream": "on cpu", "unit": "cpu0", "load": 1, "would_fit": []}

    command = ["plan", tmp_path / "workload.json", "-o", tmp_path]
    assert "give it an 'fps'" in cli(*command, "--max-cpu", 0.2, status=1).stderr
    assert "stream 'on npu'" in refusal(*command, "--exclude", "npu")
    assert "every stream has a 'model'" in cli(*command).stdout


@pytest.mark.parametrize(
    ("source", "flags", "chosen"),
    [
        ("modelled", [], "dsp"),
        ("modelled", ["--headroom", 0.3], "gpu"),
        ("measured", [], "gpu"),
        ("measured", ["--headroom", 0], "dsp"),
    ],
)
def test_measured_costs_get_headroom(costs, plan_streams, source, flags, chosen):
    table = costs("a", {"gpu": 10, "dsp": 40}, {"gpu": 8, "dsp": 1}, source=source)
    found = plan_streams({"name": "a", "costs": table, "fps": 10, "deadline_ms": 45}, flags=flags)
    assert processors_of(found["streams"][0]) == {chosen}


def test_the_same_workload_gets_the_same_plans(costs, plan_streams):
    times = {"cpu0": 30, "cpu1": 30, "gpu": 20, "npu": 8}
    streams = [
        {
            "name": str(n),
            "costs": costs(n, times, operators=n),
            "fps": 9 * n,
            "deadline_ms": 300 / n,
        }
        for n in range(3, 8)
    ]
    first, second = (plan_streams(*streams, flags=["--time-limit", 1000]) for _ in range(2))
    assert first == second and not first["cut_short"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "first"}, "first"),
        ({"fps": 0}, "streams[1].fps"),
        ({"fps": "30"}, "streams[1].fps"),
        ({"deadline_ms": -1}, "negative"),
        ({"deadline": 30}, "deadline_ms"),
        ({"follows": "frist"}, "did you mean 'first'"),
        ({"follows": "second"}, "circle"),
        ({"follows": "first", "fps": 3}, "leave 'fps' out"),
        ({"per_result": 2}, "needs 'follows'"),
        ({"when_full": "skip"}, "'block' or 'drop'"),
        ({"costs": None, "model": "m.onnx"}, "use `tune`"),
        ({"costs": "absent.json"}, "stream 'second'"),
    ],
)
def test_a_mistake_in_a_stream_is_named(costs, tmp_path, changes, words):
    table = costs("a", {"cpu0": 1})
    streams = [{"name": "first", "costs": table}, {"name": "second", "costs": table} | changes]
    assert words in refusal("plan", save_workload(tmp_path / "w.json", *streams), "-o", tmp_path)


def test_other_mistakes_are_named(costs, tmp_path):
    stream = {"name": "a", "costs": costs("a", {"cpu0": 1}, machine={"cpu": "this"})}
    workload = save_workload(tmp_path / "w.json", stream)
    assert "'fps'" in refusal("plan", workload, "-o", tmp_path, "--min-fps", 3)
    assert "use `plan`" in refusal("tune", workload, "-o", tmp_path)
    assert "no plans yet" in refusal("bench", workload)
    assert "workload" in refusal("plan", tmp_path / "a.json", "-o", tmp_path, "--headroom", 0.1)
    assert "energy" in cli("plan", workload, "-o", tmp_path, "--max-power", 1, status=2).stderr

    cli("plan", workload, "-o", tmp_path)
    assert "costs alone" in refusal("bench", tmp_path / "deployment.json")

    foreign = {"name": "b", "costs": costs("b", {"cpu0": 1}, machine={"cpu": "that"})}
    assert "share a chip" in refusal(
        "plan", save_workload(workload, stream, foreign), "-o", tmp_path
    )
    crowd = [stream | {"name": str(number)} for number in range(65)]
    assert "64" in refusal("plan", save_workload(workload, *crowd), "-o", tmp_path)


@pytest.mark.parametrize(
    ("flags", "fps"),
    [
        ([], 450),
        (["--max-cpu", 2], 250),
        (["--max-cpu", 0.5], 50),
        (["--max-cpu", 2.9, "--min-fps", 300], 450),
    ],
)
def test_max_cpu_keeps_the_plans_within_it(costs, tmp_path, flags, fps):
    table = tmp_path / costs("a", {**{f"cpu{n}": 10 for n in range(4)}, "npu": 20})
    found = cli_json("plan", table, "-o", tmp_path, *flags)
    assert found["throughput"]["predicted"]["fps"] == pytest.approx(fps)


def test_max_cpu_counts_spinning(costs, tmp_path):
    """The core computes for 1 ms of every 11, and then spins for half of one."""
    operators = [{"name": "op0", "ms": {"cpu0": 1}}, {"name": "op1", "ms": {"npu": 10}}]
    table = tmp_path / costs("a", {"cpu0": 1, "npu": 1}, operators=2)
    write_json(table, json.loads(table.read_text()) | {"operators": operators})
    found = cli_json("plan", table, "-o", tmp_path, "--min-fps", 80, "--max-cpu", 0.1, status=1)
    assert "0.12 cores is over --max-cpu 0.1" in found["nearest"]["misses"]
