"""What plans share through the process's one context: threads and weights."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import parapipe
import pytest
from awkward_graphs import GRAPHS
from helpers import (
    CORES,
    TEAM,
    assert_same,
    image,
    lane,
    needs_two_cores,
    operators_of,
    save_model,
    save_plan,
    threads,
    uncut_outputs,
)
from team_models import CASES, LAYERS, check_on_a_team, save_chain

pytestmark = pytest.mark.in_process


@needs_two_cores
@pytest.mark.parametrize("team", [TEAM, f"{TEAM}/6"])
@pytest.mark.parametrize("opset", [7, 10, 17])
def test_threads_do_not_grow_with_a_teams_tasks(tmp_path, team, opset):
    nodes = [f"[op{i}] t{i + 1} = {'Sin' if i % 2 else 'Cos'}(t{i})" for i in range(90)]
    text = f"g (float[2, 64] t0) => (float[2, 64] t90) {{ {' '.join(nodes)} }}"
    model = save_model(tmp_path / "m.onnx", text, opset)
    frame = {"t0": np.ones((2, 64), np.float32)}
    tasks = [(team if i % 3 else CORES[0], [f"op{i}"]) for i in range(90)]

    before = threads()
    with parapipe.Runner(model, save_plan(tmp_path / "p.json", lane([tasks]))) as runner:
        assert_same(runner.run(frame), uncut_outputs(model, frame))
        assert len(threads() - before) == 2


@needs_two_cores
def test_nor_with_those_of_a_quantised_model(tmp_path):
    model = tmp_path / "m.onnx"
    save_chain(model, "Conv", "qdq")
    tasks = [(TEAM, [name]) for name in operators_of(model)]

    before = threads()
    with parapipe.Runner(model, save_plan(tmp_path / "p.json", lane([tasks]))):
        assert len(threads() - before) == 2


@needs_two_cores
@pytest.mark.parametrize("task_count", [2, LAYERS])
@pytest.mark.parametrize(("kind", "form"), CASES)
def test_tasks_that_share_a_teams_threads_give_the_uncut_outputs(tmp_path, kind, form, task_count):
    model = tmp_path / "m.onnx"
    check_on_a_team(model, save_chain(model, kind, form), task_count)


@needs_two_cores
@pytest.mark.parametrize("save", GRAPHS)
def test_so_do_those_of_awkward_graphs(tmp_path, save):
    check_on_a_team(tmp_path / "m.onnx", save(tmp_path / "m.onnx"))


def test_runners_share_their_workers(model, plan):
    before = threads()
    with parapipe.Runner(model, plan) as first:
        with parapipe.Runner(model, plan):
            assert len(threads() - before) == len(CORES)
        assert_same(first.run({"x": image()}), uncut_outputs(model, {"x": image()}))


def test_workers_have_the_priority_of_the_thread_that_loaded_their_runner(model, plan):
    def load_in_the_background():
        os.setpriority(os.PRIO_PROCESS, 0, 19)  # on Linux, this is for the calling thread alone
        return parapipe.Runner(model, plan)

    if os.getpriority(os.PRIO_PROCESS, 0) == 19:
        pytest.skip("the tests already run at the lowest priority")
    with ThreadPoolExecutor(1) as pool, pool.submit(load_in_the_background).result():
        before = threads()
        with parapipe.Runner(model, plan):
            priorities = [os.getpriority(os.PRIO_PROCESS, thread) for thread in threads() - before]
    assert priorities == [os.getpriority(os.PRIO_PROCESS, 0)] * len(CORES)


def test_each_runner_reads_the_variable_that_names_the_engine(model, plan, monkeypatch, tmp_path):
    with parapipe.Runner(model, plan):
        monkeypatch.setenv("PARAPIPE_ORT_LIBRARY", str(tmp_path / "absent.so"))
        with pytest.raises(parapipe.Error, match=r"absent\.so"):
            parapipe.Runner(model, plan)


def test_a_forked_child_starts_workers_of_its_own(model, plan):
    script = """
import os, signal, sys, numpy, parapipe
frame = {"x": numpy.ones((1, 3, 16, 16), "f")}
parent = parapipe.Runner(*sys.argv[1:])
expected = parent.run(frame)["y"]
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if (parapipe.Runner(*sys.argv[1:]).run(frame)["y"] == expected).all() else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    subprocess.run([sys.executable, "-c", script, model, plan], check=True)


@needs_two_cores
@pytest.mark.parametrize(
    ("kind", "frame", "weight"),
    [("MatMul", "1, 4096", (4096, 4096)), ("Conv", "1, 4096, 1, 1", (4096, 4096, 1, 1))],
)
def test_replicas_and_runners_hold_a_weight_once(tmp_path, kind, frame, weight):
    text = f"g (float[{frame}] x) => (float[{frame}] y) {{ [op] y = {kind}(x, w) }}"
    model = save_model(tmp_path / "m.onnx", text, w=np.ones(weight, np.float32))
    single = save_plan(tmp_path / "single.json", lane([[(CORES[0], ["op"])]]))
    replicas = save_plan(tmp_path / "replicas.json", *(lane([[(core, ["op"])]]) for core in CORES))
    script = """
import resource, sys, parapipe
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
first = parapipe.Runner(sys.argv[1], sys.argv[2])
before = resident()
second = parapipe.Runner(sys.argv[1], sys.argv[3])
print(resident() - before)
"""
    added = subprocess.check_output([sys.executable, "-c", script, model, single, replicas])
    assert int(added) < 4 * np.prod(weight) / 2  # two more copies would be four times this
