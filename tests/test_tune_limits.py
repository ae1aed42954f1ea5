"""What `tune` and `profile` do, and say, when time or memory is short."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    CORES,
    CPUS,
    cli,
    cli_json,
    lane,
    needs_two_cores,
    operators_of,
    save_model,
    save_plan,
)

BASELINES = {"ONNX Runtime's defaults", "best single processor", "a replica on each"}


def save_chain(path, operator, shape, weight_shape, length):
    """Each operator has weights of its own."""
    random = np.random.default_rng(0)
    sizes = ", ".join(map(str, shape))
    nodes = "\n".join(f"t{i + 1} = {operator} (t{i}, w{i})" for i in range(length))
    return save_model(
        path,
        f"chain (float[{sizes}] t0) => (float[{sizes}] t{length}) {{ {nodes} }}",
        **{f"w{i}": random.standard_normal(weight_shape, np.float32) / 32 for i in range(length)},
    )


def entries_of(result):
    return result["plans"] + result["others"]


@needs_two_cores
@pytest.mark.parametrize("mode", ["auto", "pipe-only"])
def test_with_no_time_every_baseline_is_measured_and_the_start_says_so(model, tmp_path, mode):
    done = cli("tune", model, "-o", tmp_path, "--time-limit", 0.001, "--mode", mode, "--json")
    result = json.loads(done.stdout)
    assert {e.get("baseline") for e in entries_of(result) if "measured" in e} >= BASELINES
    assert any("time limit is too short" in note for note in result["notes"])
    assert done.stderr.index("needs about") < done.stderr.index("measuring the cost")


def test_profile_says_what_it_needs_only_if_the_limit_is_too_short(model, tmp_path):
    command = ["profile", model, "-o", tmp_path / "costs.json", "--time-limit"]
    assert "needs about" in cli(*command, 0.001).stderr
    assert "needs about" not in cli(*command, 500).stderr


def test_one_trial_gives_no_spread_in_the_text_or_the_page(model, tmp_path):
    text = cli("tune", model, "-o", tmp_path, "--time-limit", 0.001).stdout
    page = (tmp_path / "report.html").read_text()
    heading, *rows = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["table"]
    assert {row[heading.index(column)] for row in rows for column in ["p99 ms", "spread"]} == {"-"}
    assert "too few samples" in text and "too few samples" in page

    measured = json.loads((tmp_path / "latency.json").read_text())["measured"]
    assert (measured["trials"], measured["too_few_samples"]) == (1, ["p99_ms", "spread"])
    assert measured["p99_ms"] > 0 and measured["spread"] == 0
    assert cli_json("verify", model, "--plan", tmp_path / "latency.json")["equal"]


def test_enough_frames_give_a_p99(model, plan):
    assert cli_json("bench", model, "--plan", plan, "--frames", 100)["too_few_samples"] == [
        "spread"
    ]


def test_the_notes_agree_with_the_conditions(model, tmp_path):
    result = cli_json("tune", model, "-o", tmp_path, "--time-limit", 2)
    notes = " ".join(result["notes"])
    assert result["conditions"]["busy"] == ("the machine was busy" in notes)
    assert result["conditions"]["drifted"] == ("speed drifted" in notes)


@pytest.mark.parametrize("command", ["profile", "tune"])
def test_too_little_memory_is_said_before_any_work(model, tmp_path, command):
    arguments = [command, model, "-o", tmp_path / "out"]
    refused = cli(*arguments, env=os.environ | {"PARAPIPE_TUNE_MB": "5"}, status=1)
    (message,) = refused.stderr.splitlines()
    assert "needs at least" in message and "allows 5" in message

    refused = cli(*arguments, env=os.environ | {"PARAPIPE_TUNE_MB": "2GB"}, status=2)
    assert "whole number" in refused.stderr


def peak_mb(*command):
    """It starts from a small process, since a child inherits its parent's peak."""
    program = f"""
import os, resource, subprocess, sys
os.sched_setaffinity(0, {CPUS})
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""
    return float(subprocess.check_output([sys.executable, "-S", "-c", program, *map(str, command)]))


def engines_peak_mb(model, shape):
    plain = f"""
import numpy, onnxruntime
onnxruntime.InferenceSession({str(model)!r}).run(None, {{"t0": numpy.ones({shape}, "f")}})
"""
    return peak_mb(sys.executable, "-c", plain) - peak_mb(sys.executable, "-c", "pass")


@pytest.mark.measures_memory
@pytest.mark.parametrize(
    "chain",
    [
        ("MatMul", [16, 1024], [1024, 1024], 24),
        ("Conv", [1, 1024, 4, 4], [1024, 1024, 1, 1], 12),
        ("Conv", [1, 16, 768, 768], [16, 16, 1, 1], 4),
    ],
    ids=["packed weights", "convolution weights", "activations"],
)
def test_tune_stays_within_three_times_the_engines_memory(chain, tmp_path):
    model = save_chain(tmp_path / "m.onnx", *chain)
    theirs = engines_peak_mb(model, chain[1])
    assert peak_mb("parapipe", "tune", model, "-o", tmp_path, "--time-limit", 8) <= 3 * theirs


@pytest.mark.measures_memory
def test_profile_counts_the_weights_that_another_engine_transposes(tmp_path):
    """It has the time to try ncnn, which holds each matrix twice while it loads."""
    model = save_chain(tmp_path / "m.onnx", "MatMul", [16, 1024], [1024, 1024], 32)
    theirs = engines_peak_mb(model, [16, 1024])
    costs = tmp_path / "costs.json"
    assert peak_mb("parapipe", "profile", model, "-o", costs, "--time-limit", 15) <= 3 * theirs


@pytest.mark.measures_memory
def test_weights_that_many_operators_share_count_once_against_the_memory(tmp_path):
    """Counted for each of its readers, the matrix would take 1.6 GB, and ncnn would be left out."""
    nodes = "\n".join(f"t{i + 1} = MatMul (t{i}, w)" for i in range(200))
    graph = f"chain (float[1, 1024] t0) => (float[1, 1024] t200) {{ {nodes} }}"
    model = save_model(tmp_path / "m.onnx", graph, w=np.eye(1024, dtype=np.float32))
    limited = os.environ | {"PARAPIPE_TUNE_MB": "1400"}
    done = cli("profile", model, "-o", tmp_path / "costs.json", "--time-limit", 10, env=limited)
    assert "would not fit" not in done.stderr


@pytest.mark.measures_memory
def test_a_graph_too_large_for_the_profiler_is_tuned_within_three_times_too(tmp_path):
    length = 30_000
    nodes = "\n".join(f"t{i + 1} = Sin (t{i})" for i in range(length))
    graph = f"chain (float[1, 1024] t0) => (float[1, 1024] t{length}) {{ {nodes} }}"
    model = save_model(tmp_path / "m.onnx", graph)
    theirs = engines_peak_mb(model, [1, 1024])
    assert peak_mb("parapipe", "tune", model, "-o", tmp_path, "--time-limit", 15) <= 3 * theirs
    assert "memory to time only the whole model" in (tmp_path / "report.html").read_text()


@pytest.mark.measures_memory
def test_loading_holds_the_weights_at_most_twice_even_when_the_heap_keeps_large_blocks(tmp_path):
    model = save_chain(tmp_path / "m.onnx", "MatMul", [16, 1024], [1024, 1024], 48)
    plan = save_plan(tmp_path / "p.json", lane([[(CORES[0], operators_of(model))]]))
    heap = ["env", "MALLOC_MMAP_THRESHOLD_=30000000", "MALLOC_TRIM_THRESHOLD_=2000000000"]
    peak = peak_mb(*heap, "parapipe", "run", model, "--plan", plan)
    assert peak < 2.7 * model.stat().st_size / 1e6
