"""The Python runner, in a process that also uses onnx and onnxruntime."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import parapipe
import pytest
from helpers import (
    CPUS,
    TEAM,
    assert_same,
    image,
    lane,
    needs_two_cores,
    save_alternating_plan,
    save_model,
    save_plan,
    threads,
    uncut_outputs,
)


def test_run_gives_the_uncut_outputs_and_leaves_the_affinity_alone(model, plan):
    before = os.sched_getaffinity(0)
    with parapipe.Runner(model, plan) as runner:
        assert (runner.input_names, runner.output_names) == (["x"], ["y"])
        outputs = [
            runner.run({"x": x}) for x in [image(), np.asfortranarray(image().astype(">f4"))]
        ]
        assert os.sched_getaffinity(0) == before
    for output in outputs:
        assert_same(output, uncut_outputs(model, {"x": image()}))
    with pytest.raises(parapipe.InputError, match="closed"):
        runner.run({"x": image()})


def test_map_is_lazy_and_ordered_with_one_reused_buffer(model, plan):
    buffer = image()
    pulled = itertools.count()

    def camera():
        for seed in pulled:
            buffer[:] = image(seed)
            yield {"x": buffer}

    with parapipe.Runner(model, plan) as runner:
        for seed, outputs in zip(range(20), runner.map(camera()), strict=False):
            assert_same(outputs, uncut_outputs(model, {"x": image(seed)}))
        assert next(pulled) <= 20 + 6
        assert_same(runner.run({"x": image(99)}), uncut_outputs(model, {"x": image(99)}))


def test_a_bad_frame_raises_after_the_results_before_it(model, plan):
    with parapipe.Runner(model, plan) as runner:
        results = runner.map([{"x": image()}, {"x": image()}, {"x": image().astype(float)}])
        assert len(list(itertools.islice(results, 2))) == 2
        with pytest.raises(ValueError, match="float64"):
            next(results)
        with pytest.raises(parapipe.InputError, match="dict of input name"):
            runner.run(image())


def test_an_engine_error_fails_one_frame_and_names_the_operator(tmp_path):
    text = """g (int64[1] i) => (float[1] y) {
        [look] found = Gather(values, i)
        [negate] y = Neg(found)
    }"""
    model = save_model(tmp_path / "m.onnx", text, values=np.arange(4, dtype=np.float32))
    plan = save_alternating_plan(tmp_path / "p.json", ["look", "negate"])
    with parapipe.Runner(model, plan) as runner:
        results = runner.map({"i": np.array([i])} for i in [1, 9, 3])
        assert next(results)["y"] == -1
        with pytest.raises(parapipe.RunError, match=r"frame 1: task 0 .*'look.*out of data bounds"):
            next(results)
        assert [outputs["y"] for outputs in results] == [-3]


def test_threads_share_a_runner(model, plan):
    with parapipe.Runner(model, plan) as runner, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: runner.run({"x": image(seed)}), range(16)))
    for seed, outputs in enumerate(results):
        assert_same(outputs, uncut_outputs(model, {"x": image(seed)}))


@needs_two_cores
@pytest.mark.parametrize("team", [TEAM, f"{TEAM}/7"])
def test_a_team_has_one_thread_pinned_to_each_core_and_all_sleep_when_idle(model, tmp_path, team):
    plan = save_plan(
        tmp_path / "p.json", lane([[(team, ["stem", "left", "right", "join", "pool"])]])
    )

    def states(ids):
        return {Path(f"/proc/self/task/{i}/stat").read_text().rpartition(")")[2][1] for i in ids}

    before = threads()
    with parapipe.Runner(model, plan) as runner:
        runner.run({"x": image()})
        ours = threads() - before
        give_up = time.monotonic() + 60
        while states(ours) != {"S"}:
            assert time.monotonic() < give_up, "a thread is still spinning"
            time.sleep(0.01)
        assert sorted(sorted(os.sched_getaffinity(i)) for i in ours) == [[cpu] for cpu in CPUS]


def test_a_loaded_plan_holds_no_file_of_weights(tmp_path):
    text = "g (float[1, 256] x) => (float[1, 256] y) { [product] y = MatMul(x, w) }"
    model = save_model(tmp_path / "m.onnx", text, w=np.eye(256, dtype=np.float32))
    with parapipe.Runner(model, save_alternating_plan(tmp_path / "p.json", ["product"])) as runner:
        assert "/weights" not in Path("/proc/self/maps").read_text()
        assert runner.run({"x": np.ones((1, 256), np.float32)})["y"].sum() == 256
