"""What a program uses: Python's functions, live sources, exports and the examples."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import parapipe
import pytest
from helpers import (
    CORES,
    assert_same,
    build_folder,
    cli,
    cli_json,
    image,
    lane,
    refusal,
    save_model,
    save_module,
    save_plan,
    uncut_outputs,
    write_json,
)
from PIL import Image
from random_graphs import Graph, Layers, random_lane, random_split_lane

EXAMPLES = Path(__file__).parents[1] / "examples"


def piped(model, plan, data, *flags):
    command = ["parapipe", "run", model, "--plan", plan, "--input", "-", *flags]
    return subprocess.run(command, input=data, capture_output=True, timeout=600)


def test_tune_plan_and_estimate_from_python(model, tmp_path):
    lines = []
    tuned = parapipe.tune(model, tmp_path / "a", time_limit=3, progress=lines.append, soc=False)
    assert tuned["latency"]["measured"]["fps"] > 0 and any("measuring" in line for line in lines)
    costs = tmp_path / "a/costs.json"
    planned = parapipe.plan(costs, tmp_path / "b", mode="para-only", time_limit=1)["latency"]
    assert parapipe.estimate(costs, planned["file"]) == planned["predicted"]
    with pytest.raises(parapipe.RunError, match="no plan meets"):
        parapipe.plan(costs, tmp_path / "c", min_fps=1e9, time_limit=1)
    for options in [{"mode": "para"}, {"time_limit": -1}, {"shapes": {"y": [1]}}]:
        with pytest.raises(parapipe.InputError):
            parapipe.tune(model, tmp_path / "c", **options)


def test_ctrl_c_ends_a_tune_and_the_next_call_works(model, plan, tmp_path):
    def interrupt(line):
        if "transfers" in line:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        parapipe.tune(model, tmp_path / "out", time_limit=3000, progress=interrupt)
    with parapipe.Runner(model, plan) as runner:
        assert_same(runner.run({"x": image()}), uncut_outputs(model, {"x": image()}))


def test_it_stands_in_for_an_inference_session(model, plan):
    ours, theirs = parapipe.InferenceSession(model, plan), ort.InferenceSession(model)
    (mine,), (wanted,) = ours.get_inputs(), theirs.get_inputs()
    assert (mine.name, mine.type, mine.shape) == (wanted.name, wanted.type, wanted.shape)
    for names in [None, [ours.get_outputs()[0].name]]:
        feed = {"x": image()}
        np.testing.assert_allclose(ours.run(names, feed), theirs.run(names, feed), atol=1e-5)


@pytest.mark.parametrize("when_full", ["block", "drop"])
def test_each_submitted_frame_has_a_result_with_its_tag(model, plan, when_full):
    with parapipe.Runner(model, plan, when_full=when_full) as runner:

        def camera():
            for seed in range(200):
                runner.submit({"x": image(seed)}, tag=("camera", seed))
            runner.finish()

        threading.Thread(target=camera).start()
        results = list(runner.results())
        assert [result.tag for result in results] == [("camera", seed) for seed in range(200)]
        assert runner.dropped == sum(result.outputs is None for result in results)
    assert when_full == "drop" or runner.dropped == 0
    assert_same(results[-1].outputs, uncut_outputs(model, {"x": image(199)}))


def test_a_rate_beyond_the_plan_shows_as_queueing_or_as_drops(model, plan):
    flood = ["bench", model, "--plan", plan, "--rate", 1e9, "--frames", 400]
    queued, dropped = cli_json(*flood), cli_json(*flood, "--drop")
    assert (queued["frames"], queued["dropped"]) == (400, 0)
    # All were due at once, so the last waited for all the others.
    assert queued["p50_ms"] < queued["p99_ms"] <= 1.001 * 400 / queued["fps"] * 1000
    assert dropped["frames"] + dropped["dropped"] == 400
    assert "--rate" in refusal("bench", model, "--plan", plan, "--drop")


def test_raw_tensors_go_from_pipe_to_pipe(model, plan):
    frames = [image(seed) for seed in range(5)]
    done = piped(model, plan, b"".join(x.tobytes() for x in frames), "--output", "-")
    for x, y in zip(frames, np.frombuffer(done.stdout, "f4").reshape(5, 1, 64, 1, 1), strict=True):
        assert_same({"y": y}, uncut_outputs(model, {"x": x}))
    assert b"5 frames read, 0 dropped" in done.stderr
    short = piped(model, plan, frames[0].tobytes() + b"abc", "--output", "-")
    assert (short.returncode, len(short.stdout)) == (2, 256) and b"3 bytes into" in short.stderr


def test_pixels_are_scaled_and_turned(model, plan, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    flags = ["--raw", "rgb24", "--mean", "0.4,0.5,0.6", "--std", "0.25", "-o", tmp_path / "out"]
    assert piped(model, plan, pixels.tobytes(), *flags).returncode == 0
    x = np.float32((pixels / 255 - [0.4, 0.5, 0.6]) / 0.25).transpose(2, 0, 1)[None].copy()
    assert_same(dict(np.load(tmp_path / "out/frame000000.npz")), uncut_outputs(model, {"x": x}))


def test_the_trace_has_an_arrow_for_each_edge_between_tasks(model, plan, tmp_path):
    cli("run", model, "--plan", plan, "--trace", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert all(tracks[e["tid"]] == e["args"]["processor"] for e in slices)

    def within(end):
        (found,) = (
            e for e in slices if e["tid"] == end["tid"] and 0 <= end["ts"] - e["ts"] <= e["dur"]
        )
        return found["name"]

    tails = {e["id"]: within(e) for e in events if e["ph"] == "s"}
    arrows = {f"{tails[e['id']]}>{within(e)}" for e in events if e["ph"] == "f"}
    assert arrows == {"stem>left", "stem>right", "left>join", "right>join", "join>pool"}


@pytest.mark.parametrize("seed", range(12))
def test_exported_pieces_run_by_themselves(seed, tmp_path):
    graph, make_lane = [(Graph(seed), random_lane), (Layers(seed), random_split_lane)][seed % 2]
    model = graph.save(tmp_path / "m.onnx")
    operators = cli_json("inspect", model)["operators"]
    plan = save_plan(tmp_path / "p.json", make_lane(graph.random, operators, ["npu", "dsp"]))
    (wiring,) = cli_json("export", model, "--plan", plan, "-o", tmp_path / "pieces")["lanes"]
    frame = graph.frame()
    values = dict(frame)
    for piece in wiring["pieces"]:
        file = tmp_path / "pieces" / piece["file"]
        assert {node.domain for node in onnx.load(file).graph.node} <= {""}
        values |= uncut_outputs(file, {i["name"]: values[i["name"]] for i in piece["inputs"]})
    outputs = {output["name"]: values[output["name"]] for output in wiring["outputs"]}
    assert_same(outputs, uncut_outputs(model, frame), rtol=1e-3, atol=1e-4)


def test_energy_is_measured_by_a_command_or_modelled_and_says_which(model, tmp_path):
    names = ["stem", "left", "right", "join", "pool"]
    plan = save_plan(tmp_path / "plan.json", lane([[(CORES[0], names)]], 1))
    bench = ["bench", model, "--plan", plan, "--frames", 20]
    metered = cli_json(*bench, "--power-command", "echo 2.5")
    assert (metered["power_w"], metered["idle_w"]) == (2.5, 2.5)
    assert metered["energy_mj"] == pytest.approx(2500 / metered["fps"], rel=1e-3)
    assert metered["energy_source"].startswith("measured")
    assert "no number" in refusal(*bench, "--power-command", "true")

    core = {"name": CORES[0], "units": CORES[:1], "active_w": 3}
    soc = {"format": "parapipe-soc", "version": 1, "idle_w": 1, "processors": [core]}
    described = ["--soc", write_json(tmp_path / "soc.json", soc)]
    tuned = cli_json("tune", model, "-o", tmp_path, "--time-limit", 2, *described)
    table = json.loads((tmp_path / "costs.json").read_text())
    if table["energy_source"].startswith("modelled"):  # unless this machine has a sensor
        first = table["operators"][0]
        assert first["mj"][CORES[0]] == pytest.approx(3 * first["ms"][CORES[0]], rel=1e-3)
        assert 1 < cli_json(*bench, *described)["power_w"] <= 4
    assert Path(tuned["energy"]["file"]).exists()


def test_profile_measures_idle_power_and_takes_it_off(model, tmp_path):
    costs = tmp_path / "costs.json"
    cli("profile", model, "-o", costs, "--time-limit", 3, "--power-command", "echo 2")
    table = json.loads(costs.read_text())
    assert (table["idle_w"], table["energy_source"]) == (2, "measured by the power command")
    energies = [mj for operator in table["operators"] for mj in operator["mj"].values()]
    assert energies and max(energies) < 1e-9


def test_a_missing_engine_is_a_line_in_devices(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PARAPIPE_OPENVINO_LIBRARY", str(tmp_path / "absent.so"))
    engines = {engine["name"]: engine for engine in cli_json("devices")["engines"]}
    assert "absent.so" in engines["openvino"]["problem"] and "version" in engines["onnxruntime"]
    entries = [{"name": "npu", "kind": "npu", "device": "NoSuch"}, {"name": CORES[0]}]
    soc = {"format": "parapipe-soc", "version": 1, "processors": entries}
    found = cli_json("devices", "--soc", write_json(tmp_path / "soc.json", soc))
    assert any("NoSuch cannot start" in entry["reason"] for entry in found["unusable"])


def test_the_example_of_two_cameras_and_a_follower(tmp_path):
    """The detector finds two objects in every picture, so the follower gets two crops of each."""
    boxes = np.float32([[8, 8, 4, 4, 0.9], [4, 4, 6, 6, 0.8], [4, 4, 2, 2, 0.1]]).T[None]
    (tmp_path / "models").mkdir()
    save_model(
        tmp_path / "models/yolo.onnx",
        """g (float[1, 3, 16, 16] x) => (float[1, 5, 3] y) {
            [most] most = ReduceMax <keepdims = 0> (x)
            [nothing] nothing = Sub(most, most)
            [add] y = Add(boxes, nothing)
        }""",
        boxes=boxes,
    )
    save_module(tmp_path / "models/mobilenet-v3.onnx", side=8)
    example = shutil.copytree(EXAMPLES / "cameras", tmp_path / "examples/cameras")

    flags = ["--out", tmp_path / "out", "--seconds", "1", "--time-limit", "8"]
    command = [sys.executable, example / "cameras.py", *flags]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    frames = {name: int(count) for name, count in re.findall(r"(\w+): (\d+) frames", printed)}
    assert frames["front"] > 0 and frames["rear"] > 0
    assert frames["classify"] == 2 * frames["front"]


def test_the_examples(model, tmp_path):
    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    looped = output("frame_loop", model, tmp_path / "out").splitlines()
    best = uncut_outputs(model, {"x": np.full((1, 3, 16, 16), 0.95, "f4")})["y"].argmax()
    assert "frames/s" in looped[0] and looped[-1] == f"frame 19: class {best}"

    Image.new("RGB", (40, 30), (255, 0, 0)).save(tmp_path / "red.png")
    flags = ["--side", "16", "--plans", tmp_path / "out"]
    printed = output(sys.executable, EXAMPLES / "classify.py", model, tmp_path / "red.png", *flags)
    red = (np.float32([1, 0, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = np.broadcast_to(red[None, :, None, None], (1, 3, 16, 16)).astype("f4")
    assert f"red.png: {uncut_outputs(model, {'x': x})['y'].argmax()} (" in printed


@pytest.mark.in_process
def test_the_c_example_builds_with_pkg_config(model, plan, tmp_path):
    def output(*command, **variables):
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    output("cmake", "--install", build_folder(), "--prefix", tmp_path / "home")
    folder = str(tmp_path / "home/lib/pkgconfig")
    flags = output("pkg-config", "--cflags", "--libs", "parapipe", PKG_CONFIG_PATH=folder).split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    output("gcc", *strict, EXAMPLES / "frame_loop.c", *flags, "-o", tmp_path / "loop")

    classes = [uncut_outputs(model, {"x": image() * 0 + n / 20})["y"].argmax() for n in range(20)]
    expected = [f"frame {number}: class {best}" for number, best in enumerate(classes)]
    assert output(tmp_path / "loop", model).splitlines() == expected
    assert output(tmp_path / "loop", model, plan).splitlines() == expected
