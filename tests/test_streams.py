"""Streams in Python: bad frames, sources that wait, and frames that are dropped."""

import gc
import itertools
import queue
import threading
import time
import weakref

import numpy as np
import parapipe
import pytest
from helpers import CORES, lane, save_model, save_plan

pytestmark = pytest.mark.in_process

# No test waits this long unless it is about to fail.
PATIENCE_S = 120


@pytest.fixture
def open_runner(tmp_path):
    text = "g (int64[1] i) => (int64[1] y) { [look] y = Gather(values, i) }"
    model = save_model(tmp_path / "m.onnx", text, values=np.arange(5000))
    plan = save_plan(tmp_path / "p.json", lane([[(CORES[0], ["look"])]], 1))
    return lambda **options: parapipe.Runner(model, plan, **options)


def frame(number):
    return {"i": np.array([number])}


def test_every_kind_of_bad_frame_fails_alone(open_runner):
    bad = {
        "must be 1": {"i": np.array([1, 2])},
        "float64": {"i": np.array([1.5])},
        "is missing": {},
        "dict of input name": None,
        "Python objects": {"i": [{}]},
        "inhomogeneous": {"i": [[1], [2, 3]]},
        "frame 13: .*out of range": frame(10**6),
    }
    frames = [f for n, wrong in enumerate(bad.values()) for f in (frame(n), wrong)]
    with open_runner() as runner:
        results = runner.map([*frames, frame(99)])
        for number, words in enumerate(bad):
            assert next(results)["y"] == number
            with pytest.raises(parapipe.Error, match=words):
                next(results)
        assert [outputs["y"] for outputs in results] == [99]


def test_the_sources_own_exception_comes_after_the_results_before_it(open_runner):
    def camera():
        yield from map(frame, range(3))
        raise OSError("unplugged")

    with open_runner() as runner:
        results = runner.map(camera())
        assert [next(results)["y"] for _ in range(3)] == [0, 1, 2]
        with pytest.raises(OSError, match="unplugged"):
            next(results)
        assert list(results) == []


def test_a_result_does_not_wait_for_the_next_frame(open_runner):
    requests = queue.Queue()
    with open_runner() as runner:
        # Each frame is made only once the result before it has been seen.
        results = runner.map(iter(lambda: requests.get(timeout=PATIENCE_S), None))
        for number in range(20):
            requests.put(frame(number))
            assert next(results)["y"] == number
        requests.put(None)
        assert list(results) == []


def test_closing_ends_a_map_whatever_its_source_does(open_runner):
    never = threading.Event()

    def stuck():
        yield frame(1)
        runner.close()
        never.wait(PATIENCE_S)

    for frames in [stuck(), itertools.repeat(frame(1))]:
        runner = open_runner()
        results = runner.map(frames)
        if isinstance(frames, itertools.repeat):
            runner.close()
        errors = []
        for _ in range(10):
            try:
                if next(results, None) is None:
                    break
            except parapipe.Error as error:
                errors.append(str(error))
        assert "closed" in errors[-1] and len(errors) <= 2
    never.set()


def test_an_abandoned_map_frees_its_source_and_its_thread(open_runner):
    class Camera:
        def __iter__(self):
            return self

        def __next__(self):
            return frame(7)

    with open_runner() as runner:
        before = set(threading.enumerate())
        camera = Camera()
        camera.results = runner.map(camera)  # a cycle, which only the collector can free
        assert next(camera.results)["y"] == 7
        (reader,) = set(threading.enumerate()) - before

        watched, give_up = weakref.ref(camera), time.monotonic() + PATIENCE_S
        del camera
        while reader.is_alive():
            assert time.monotonic() < give_up
            gc.collect()
            reader.join(0.01)
        assert watched() is None


def test_run_and_map_are_never_dropped_beside_a_camera(open_runner):
    stop = threading.Event()
    with open_runner(when_full="drop") as runner:

        def camera():
            while not stop.is_set():
                runner.submit(frame(0))

        thread = threading.Thread(target=camera)
        thread.start()
        try:
            assert [runner.run(frame(n))["y"] for n in range(100)] == list(range(100))
            assert [o["y"] for o in runner.map(map(frame, range(100)))] == list(range(100))
        finally:
            stop.set()
            thread.join()


def submit_and_let_finish(runner, numbers):
    for number in numbers:
        runner.submit(frame(number), tag=number)
        runner.run(frame(0))  # it ends after the frame before it


@pytest.mark.parametrize("backlog", [20, 3000])
def test_a_reader_that_fell_behind_gets_recent_results_and_every_error(open_runner, backlog):
    with open_runner(when_full="drop") as runner:
        submit_and_let_finish(runner, [10**6, *range(backlog)])
        time.sleep(0.2)
        submit_and_let_finish(runner, [backlog])
        runner.finish()
        failed, *results = runner.results()

    assert not failed.dropped and "out of range" in failed.error
    assert [result.tag for result in results] == list(range(backlog + 1))
    assert [r.outputs["y"] for r in results if not r.dropped] == [backlog - 1, backlog]
    assert runner.dropped == backlog - 1


def test_a_blocking_runner_keeps_every_result_for_a_late_reader(open_runner):
    with open_runner() as runner:
        submit_and_let_finish(runner, range(20))
        time.sleep(0.2)
        submit_and_let_finish(runner, [20])
        runner.finish()
        assert [result.outputs["y"] for result in runner.results()] == list(range(21))
