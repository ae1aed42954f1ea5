"""The commands, from a model to its outputs."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import (
    CORES,
    CPUS,
    assert_same,
    cli,
    cli_json,
    image,
    lane,
    needs_two_cores,
    refusal,
    save_model,
    save_module,
    save_plan,
    uncut_outputs,
    write_json,
)


def test_demo_tunes_googlenet_which_has_the_papers_subgraphs(tmp_path):
    result = cli_json("demo", "-o", tmp_path, "--time-limit", 8)
    assert result["run"]["frames"] == 50
    for file in ["googlenet.onnx", "costs.json"]:
        subgraphs = cli_json("inspect", tmp_path / file)["subgraphs"]
        assert [s["kind"] for s in subgraphs] == ["linear", *["fan-in"] * 9, "linear"]
        assert [s["parallelism"] for s in subgraphs] == [1, *[4] * 9, 1]


def test_operators_follow_the_rule(tmp_path):
    model = save_model(
        tmp_path / "m.onnx",
        """g (float[2, 4] x) => (float[2, 4] y) {
            folded = Transpose(w)
            [dense] a = MatMul(x, folded)
            b = Add(a, w0)
            c = Relu(b)
            [second] d = Relu(c)
            [silu] e = MatMul(d, w)
            f = Sigmoid(e)
            g = Mul(e, f)
            [size] h = Shape(g)
            i = Cast <to = 7> (h)
            j = Add(g, c)
            k = Relu(j)
            [dead] unused = Neg(k)
            [last] y = Reshape(k, i)
        }""",
        w=np.eye(4, dtype=np.float32),
        w0=np.ones(4, np.float32),
    )
    assert {o["name"]: o["type"] for o in cli_json("inspect", model)["operators"]} == {
        "dense": "MatMul+Add+Relu",
        "second": "Relu",
        "silu": "MatMul+Sigmoid+Mul",
        "size": "Shape+Cast",
        "Add:j": "Add+Relu",
        "last": "Reshape",
    }


def test_devices_respects_the_affinity_mask():
    result = cli("devices", "--json", preexec_fn=lambda: os.sched_setaffinity(0, CPUS[-1:]))
    assert [p["name"] for p in json.loads(result.stdout)["processors"]] == CORES[-1:]


@needs_two_cores
def test_profile_measures_every_operator_everywhere(tmp_path):
    model = save_module(tmp_path / "m.onnx", side=64)
    cli("profile", model, "-o", tmp_path / "costs.json", "--time-limit", 3)
    table = json.loads((tmp_path / "costs.json").read_text())
    names = [p["name"] for p in table["processors"]]
    assert any(len(p["units"]) > 1 for p in table["processors"])
    assert not any("round_trip_ms_per_mb" in p for p in table["processors"])
    assert len(table["links"]) == len(names) * (len(names) - 1)
    for operator in table["operators"]:
        assert sorted(operator["ms"]) == sorted(names)
        assert min(operator["ms"].values()) > 0
    assert {"from": "stem", "to": "left", "bytes": 32 * 64 * 64 * 4} in table["edges"]


def test_tune_measures_baselines_and_its_next_command_works(model, tmp_path):
    out = tmp_path / "it's here"
    result = cli_json("tune", model, "-o", out, "--time-limit", 20)
    entries = result["plans"] + result["others"]
    assert {"ONNX Runtime's defaults", "best single processor"} <= {
        e.get("baseline") for e in entries
    }
    plans = [e["measured"] for e in entries if "predicted" in e]
    assert result["latency"]["measured"]["latency_ms"] == min(p["latency_ms"] for p in plans)
    for entry in result["plans"]:
        assert cli_json("verify", model, "--plan", entry["file"])["equal"]
        assert cli_json("estimate", out / "costs.json", entry["file"]) == entry["predicted"]
    cli(*shlex.split(result["next"])[1:])
    assert np.load(out / "result.npz")["y"].shape == (1, 64, 1, 1)
    assert "<svg" in (out / "report.html").read_text()


@needs_two_cores
def test_tune_measures_the_replicas_however_short_its_time(model, tmp_path):
    result = cli_json("tune", model, "-o", tmp_path, "--time-limit", 0.01)
    assert "a replica on each" in [e.get("baseline") for e in result["plans"] + result["others"]]


def test_a_plan_tuned_with_a_soc_file_runs_without_it(model, tmp_path):
    processors = [{"name": "only", "units": CORES[-1:]}]
    soc = {"format": "parapipe-soc", "version": 1, "processors": processors}
    soc = write_json(tmp_path / "soc.json", soc)
    result = cli_json("tune", model, "-o", tmp_path, "--soc", soc, "--time-limit", 2)
    assert [p["name"] for p in result["plans"]] == ["uncut on only"]
    cli("verify", model, "--plan", tmp_path / "latency.json")


@pytest.mark.parametrize("fixed", [False, True])
def test_symbolic_sizes_stay_open_unless_shape_fixes_them(tmp_path, fixed):
    model = save_module(tmp_path / "m.onnx", batch="n")
    shape = ["--shape", "x=2x3x16x16"] if fixed else []
    cli("tune", model, "-o", tmp_path, "--time-limit", 2, *shape)
    np.savez(tmp_path / "in.npz", x=image(batch=3))
    run = ["run", model, "--plan", tmp_path / "latency.json", "--input", tmp_path / "in.npz"]
    if fixed:
        assert "must be 2x3x16x16; --shape fixed" in refusal(*run)
    else:
        cli(*run, "--output", tmp_path / "out.npz")
        assert_same(np.load(tmp_path / "out.npz"), uncut_outputs(model, {"x": image(batch=3)}))


def test_a_folder_of_frames_gives_a_folder_of_outputs_and_a_trace(model, plan, tmp_path):
    (tmp_path / "in").mkdir()
    for i in range(12):
        np.save(tmp_path / "in" / f"frame{i}.npy", image(i))
    folders = ["--input", tmp_path / "in", "--output", tmp_path / "out"]
    cli("run", model, "--plan", plan, *folders, "--trace", tmp_path / "trace.json")
    for i in range(12):
        outputs = np.load(tmp_path / "out" / f"frame{i}.npz")
        assert_same(outputs, uncut_outputs(model, {"x": image(i)}))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tasks = [event["args"] for event in events if event["ph"] == "X"]
    assert sorted((t["frame"], t["task"]) for t in tasks) == list(np.ndindex(12, 5))
    for task in tasks:
        assert task["processor"] == f"cpu{task['cpu']}" == CORES[task["task"] % len(CORES)]


def test_bench_accounts_for_each_units_time(model, plan):
    result = cli_json("bench", model, "--plan", plan, "--frames", 40)
    assert result["frames"] == 40
    assert 0 < result["p50_ms"] <= result["p99_ms"]
    assert [unit["name"] for unit in result["units"]] == CORES
    for unit in result["units"]:
        assert unit["computing"] > 0
        total = unit["computing"] + unit["handing_over"] + unit["waiting"]
        assert total == pytest.approx(1, abs=1e-3)


def test_plan_replaces_an_earlier_front_and_reports_a_missed_limit(tmp_path):
    table = {
        "format": "parapipe-costs",
        "version": 1,
        "processors": [{"name": "a"}, {"name": "b"}],
        "operators": [{"name": "x", "ms": {"a": 2, "b": 5}}],
    }
    costs = write_json(tmp_path / "costs.json", table)
    assert len(cli_json("plan", costs, "-o", tmp_path)["plans"]) == 2
    cli("plan", costs, "-o", tmp_path, "--min-fps", 600)
    assert [path.name for path in (tmp_path / "plans").iterdir()] == ["plan-01.json"]
    kept = (tmp_path / "latency.json").read_text()
    missed = cli("plan", costs, "-o", tmp_path, "--min-fps", 800, status=1)
    assert "700 frames/s is under --min-fps 800" in missed.stderr
    assert (tmp_path / "latency.json").read_text() == kept
    by_hand = save_plan(tmp_path / "p.json", lane([[("b", ["x"])]], 1))
    expected = {"latency_ms": 5, "unloaded_latency_ms": 5, "fps": 200}
    assert cli_json("estimate", costs, by_hand) == expected


def test_the_engines_library_is_the_users_choice(model, plan, tmp_path):
    other = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so*"))
    assert cli_json("devices", "--ort-library", other)["engines"][0]["library"] == str(other)
    cli("verify", model, "--plan", plan, "--ort-library", other)
    assert "absent.so" in refusal(
        "run", model, "--plan", plan, "--ort-library", tmp_path / "absent.so"
    )
    assert "not an ONNX Runtime" in refusal(
        "run", model, "--plan", plan, "--ort-library", "libm.so.6"
    )
