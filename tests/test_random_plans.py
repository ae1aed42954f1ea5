"""Random graphs under random valid plans give the uncut outputs. A test's id is its seed."""

import numpy as np
import parapipe
import pytest
from helpers import (
    CORES,
    TEAM,
    assert_same,
    cli,
    cli_json,
    in_a_forked_child,
    needs_two_cores,
    save_plan,
    uncut_outputs,
)
from random_graphs import Graph, Layers, random_lane, random_split_lane
from unruly_graphs import Unruly

pytestmark = needs_two_cores


def random_lanes(graph, model, make_lane, seed):
    operators = cli_json("inspect", model)["operators"]
    groups = [[core] for core in CORES] if seed % 4 == 0 else [[*CORES, TEAM, f"{TEAM}/5"]]
    return [make_lane(graph.random, operators, group) for group in groups]


def check(graph, make_lane, seed, folder):
    model = graph.save(folder / "m.onnx")
    lanes = random_lanes(graph, model, make_lane, seed)
    frames = [graph.frame() for _ in range(6)]
    with parapipe.Runner(model, save_plan(folder / "p.json", *lanes)) as runner:
        for frame, outputs in zip(frames, runner.map(frames), strict=True):
            assert_same(outputs, uncut_outputs(model, frame), rtol=1e-3, atol=1e-4)
    return lanes


@pytest.mark.in_process
@pytest.mark.parametrize("seed", range(120))
def test_a_random_plan_equals_the_uncut_model(seed, tmp_path):
    check(Graph(seed), random_lane, seed, tmp_path)


@pytest.mark.in_process
@pytest.mark.parametrize("seed", range(1000, 1060))
def test_so_does_one_with_splits(seed, tmp_path):
    check(Graph(seed), random_split_lane, seed, tmp_path)


@pytest.mark.in_process
@pytest.mark.parametrize("seed", range(200))
def test_and_on_layers_with_windows_gates_and_attention(seed, tmp_path):
    lanes = check(Layers(seed), random_split_lane if seed % 5 else random_lane, seed, tmp_path)
    assert seed % 5 == 0 or lanes[0]["splits"]


@pytest.mark.in_process
@pytest.mark.parametrize("seed", range(3000, 3100))
def test_and_with_odd_windows_defaults_noise_bad_frames_and_forks(seed, tmp_path):
    graph = Unruly(seed)
    model = graph.save(tmp_path / "m.onnx")
    lanes = random_lanes(graph, model, random_split_lane if seed % 3 else random_lane, seed)
    good = [graph.frame() for _ in range(6)]
    expected = [uncut_outputs(model, frame) for frame in good]
    bad_places = graph.random.sample(range(8), 2)
    noise_so_far = set()

    def stream():
        left = iter(good)
        results = runner.map(graph.bad_frame() if i in bad_places else next(left) for i in range(8))
        wanted_in_turn = iter(expected)
        for place in range(8):
            if place in bad_places:
                with pytest.raises(parapipe.InputError):
                    next(results)
                continue
            outputs, wanted = next(results), dict(next(wanted_in_turn))
            for name in graph.noises:
                noise = outputs.pop(name)
                assert noise.shape == wanted.pop(name).shape
                assert noise.ravel()[:4].tobytes() not in noise_so_far
                noise_so_far.add(noise.ravel()[:4].tobytes())
            assert_same(outputs, wanted, rtol=1e-3, atol=1e-4)
        assert list(results) == []

    with parapipe.Runner(model, save_plan(tmp_path / "p.json", *lanes)) as runner:
        stream()
        if seed % 2:
            in_a_forked_child(stream)
            stream()


@pytest.mark.parametrize("seed", range(2000, 2040))
def test_and_through_the_command_which_the_sanitizers_watch(seed, tmp_path):
    graph = Layers(seed) if seed % 2 else Graph(seed)
    model, frame = graph.save(tmp_path / "m.onnx"), graph.frame()
    operators = cli_json("inspect", model)["operators"]
    plan = save_plan(
        tmp_path / "p.json", random_split_lane(graph.random, operators, [*CORES, TEAM])
    )
    np.savez(tmp_path / "in.npz", **frame)
    cli("run", model, "--plan", plan, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert_same(np.load(tmp_path / "out.npz"), uncut_outputs(model, frame), rtol=1e-3, atol=1e-4)
