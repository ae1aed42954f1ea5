"""Forks, and Python programs that end while their threads are at work."""

import os
import subprocess
import sys
import threading

import parapipe
import pytest
from helpers import (
    CORES,
    TEAM,
    assert_same,
    image,
    in_a_forked_child,
    lane,
    needs_two_cores,
    save_plan,
    threads,
    uncut_outputs,
)

pytestmark = pytest.mark.in_process

OPERATORS = ["stem", "left", "right", "join", "pool"]


@pytest.fixture
def team_plan(tmp_path):
    return save_plan(tmp_path / "team.json", lane([[(TEAM, [name]) for name in OPERATORS]]))


@pytest.fixture
def check(model):
    """Uses a runner in all three ways."""
    frame = {"x": image()}
    expected = uncut_outputs(model, frame)

    def use(runner):
        assert_same(runner.run(frame), expected)
        for outputs in runner.map([frame] * 3):
            assert_same(outputs, expected)
        runner.submit(frame, tag="own")
        result = next(runner.results())
        assert result.tag == "own"
        assert_same(result.outputs, expected)

    return use


@pytest.mark.parametrize("which", ["plan", "team_plan"])
def test_a_runner_works_in_a_child_and_a_grandchild_and_still_in_the_parent(
    model, check, which, request
):
    with parapipe.Runner(model, request.getfixturevalue(which)) as runner:

        def child():
            check(runner)
            in_a_forked_child(lambda: check(runner))
            runner.close()

        in_a_forked_child(child)
        check(runner)
        in_a_forked_child(child)
        check(runner)


@needs_two_cores
def test_a_team_has_all_its_cores_in_a_child(model, team_plan):
    with parapipe.Runner(model, team_plan) as runner:

        def child():
            runner.run({"x": image()})
            pinned = {f"cpu{min(os.sched_getaffinity(i))}" for i in threads() - {os.getpid()}}
            assert pinned == set(CORES)

        in_a_forked_child(child)


@pytest.mark.parametrize("which", ["plan", "team_plan"])
def test_a_child_does_not_need_the_models_file(model, check, which, request):
    with parapipe.Runner(model, request.getfixturevalue(which)) as runner:
        check(runner)
        model.unlink()
        in_a_forked_child(lambda: check(runner))


@pytest.mark.parametrize("which", ["plan", "team_plan"])
def test_a_fork_may_come_while_other_threads_run_frames(model, check, which, request):
    stop = threading.Event()
    with parapipe.Runner(model, request.getfixturevalue(which)) as runner:

        def serve():
            while not stop.is_set():
                runner.run({"x": image()})

        thread = threading.Thread(target=serve)
        thread.start()
        runner.submit({"x": image()}, tag="the parent's")
        try:
            for _ in range(25):
                in_a_forked_child(lambda: check(runner))
        finally:
            stop.set()
            thread.join()
        assert next(runner.results()).tag == "the parent's"


def test_a_child_can_let_go_of_what_it_never_used(model, team_plan, check):
    runner = parapipe.Runner(model, team_plan)
    held = {"begun": runner.map([{"x": image()}] * 9), "other": parapipe.Runner(model, team_plan)}
    next(held["begun"])

    def child():
        with pytest.raises(parapipe.RunError, match="before a fork"):
            next(held["begun"])
        held.clear()
        runner.close()
        with pytest.raises(parapipe.InputError, match="closed"):
            runner.run({"x": image()})

    in_a_forked_child(child)
    assert len(list(held["begun"])) == 8
    check(runner)


DAEMONS = {
    "run": "while True: runner.run(frame)",
    "map": "for _ in runner.map(itertools.repeat(frame)): pass",
    "map on a stuck source": "next(runner.map(iter(threading.Event().wait, None)))",
    "submit": "while True: runner.submit(frame)",
    "results": "next(runner.results())",
    "load": "while True: parapipe.Runner(model, plan)",
    "tune": "parapipe.tune(model, folder, time_limit=3000, progress=lambda line: time.sleep(0.01))",
    "tune in its progress": "parapipe.tune(model, folder, progress=lambda line: idle())",
}


@pytest.mark.parametrize("work", DAEMONS)
def test_python_exits_with_its_own_status_whatever_a_daemon_thread_does(
    model, team_plan, tmp_path, work
):
    program = f"""
import atexit, itertools, sys, threading, time
atexit.register(lambda: print(*runner.run(frame)))
import numpy, parapipe
model, plan, folder = sys.argv[1:]
runner = parapipe.Runner(model, plan)
frame = {{"x": numpy.ones((1, 3, 16, 16), "f")}}
def idle():
    while True: time.sleep(0.001)
def work():
    {DAEMONS[work]}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.3)
sys.exit(7)
"""
    for _ in range(3):
        command = [sys.executable, "-c", program, model, team_plan, tmp_path / "out"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert (done.returncode, done.stdout, done.stderr) == (7, "y\n", "")


@pytest.mark.in_process
def test_and_after_leaving_a_map_whose_source_waits_for_standard_input(model, plan):
    program = """
import sys, time, numpy, parapipe
def camera():
    yield {"x": numpy.ones((1, 3, 16, 16), "f")}
    sys.stdin.buffer.read(16)
with parapipe.Runner(*sys.argv[1:]) as runner:
    next(runner.map(camera()))
time.sleep(0.1)
"""
    command = [sys.executable, "-c", program, model, plan]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        assert child.wait(timeout=600) == 0
