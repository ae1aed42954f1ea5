"""What `run` makes of pipes, flags that cannot apply, bad frames and folders that are in use."""

import gzip
import io
import json
import lzma
import subprocess

import numpy as np
import onnx
import pytest
from helpers import (
    CORES,
    assert_same,
    cli,
    cli_json,
    image,
    lane,
    refusal,
    save_alternating_plan,
    save_model,
    save_plan,
    uncut_outputs,
    write_json,
)
from onnx import numpy_helper
from PIL import Image


def piped(model, plan, data, *flags, status=0):
    command = ["parapipe", "run", model, "--plan", plan, "--input", "-", *flags]
    done = subprocess.run(command, input=data, capture_output=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done.stdout, done.stderr.decode()


def saved(save, *args, **kwargs):
    buffer = io.BytesIO()
    save(buffer, *args, **kwargs)
    return buffer.getvalue()


FILES = {
    "npy": saved(np.save, image()),
    "big-endian npy": saved(np.save, np.asfortranarray(image().astype(">f4"))),
    "npz": saved(np.savez, x=image()),
    "pb": numpy_helper.from_array(image(), "x").SerializeToString(),
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("flags", [[], ["--raw", "tensor"]])
def test_a_file_of_arrays_in_a_pipe_is_read_as_one(model, plan, tmp_path, kind, flags):
    piped(model, plan, FILES[kind], "-o", tmp_path / "out", *flags)
    (result,) = (tmp_path / "out").iterdir()
    assert_same(np.load(result), uncut_outputs(model, {"x": image()}))
    assert "not raw pixels" in piped(model, plan, FILES[kind], "--raw", "rgb24", status=2)[1]


def test_arrays_may_follow_each_other_and_a_bad_one_fails_alone(model, plan, tmp_path):
    data = b"".join(saved(np.save, x) for x in [image(0), image(side=8), image(2)])
    _, said = piped(model, plan, data, "-o", tmp_path / "out", status=2)
    assert "frame 1: input 'x' has shape 1x3x8x8" in said and "1 of 3 frames" in said
    for number in [0, 2]:
        outputs = np.load(tmp_path / f"out/frame00000{number}.npz")
        assert_same(outputs, uncut_outputs(model, {"x": image(number)}))
    assert "cut short" in piped(model, plan, FILES["npy"][:-1], status=2)[1]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "PPM", "GIF", "BMP", "TIFF"])
def test_an_encoded_picture_is_not_run_as_pixels(model, plan, kind):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    data = saved(Image.fromarray(pixels).save, kind)
    output, said = piped(model, plan, data, "--raw", "rgb24", "-o", "-", status=2)
    assert output == b"" and f"it is a {kind} picture" in said


def test_nor_is_compressed_data_or_one_of_several_archives(model, plan):
    assert "gzip" in piped(model, plan, gzip.compress(image().tobytes()), status=2)[1]
    assert "xz" in piped(model, plan, lzma.compress(image().tobytes()), status=2)[1]
    assert "several .npz" in piped(model, plan, 2 * saved(np.savez, x=image()), status=2)[1]


def test_a_bad_frame_is_reported_even_if_the_stream_then_breaks(model, plan):
    data = saved(np.save, image()[0]) + saved(np.save, image())[:-1]
    said = piped(model, plan, data, status=2)[1]
    assert "frame 0" in said and "cut short" in said


def test_no_output_overwrites_a_file_that_is_read(model, plan, tmp_path):
    copy, weights, frames = tmp_path / "m.onnx", tmp_path / "m.data", tmp_path / "frames"
    onnx.save(onnx.load(model), copy, save_as_external_data=True, location=weights.name)
    frames.mkdir()
    np.save(frames / "a.npy", image())
    run = ["run", copy, "--plan", plan]
    for *command, victim in [
        [*run, "-o", weights],
        [*run, "--trace", weights],
        ["bench", copy, "--plan", plan, "--trace", weights],
        ["profile", copy, "-o", weights],
        [*run, "--input", frames, "--trace", frames / "a.npy"],
        ["profile", copy, "--input", frames, "-o", frames / "a.npy"],
    ]:
        before = victim.read_bytes()
        assert "would be overwritten" in refusal(*command, victim)
        assert victim.read_bytes() == before
    assert "same file" in refusal(*run, "-o", tmp_path / "t.npz", "--trace", tmp_path / "t.npz")


def test_the_old_result_of_a_single_frame_that_is_refused_is_named(model, plan, tmp_path):
    np.save(tmp_path / "bad.npy", image()[0])
    run = ["run", model, "--plan", plan, "-o", tmp_path / "y.npz"]
    cli(*run)
    assert "stale" in cli(*run, "--input", tmp_path / "bad.npy", status=2).stderr


def test_a_live_source_of_tiny_frames_is_not_held_up(tmp_path):
    model = save_model(tmp_path / "m.onnx", "g (int8[1] x) => (int8[1] y) { [n] y = Neg(x) }")
    plan = save_alternating_plan(tmp_path / "p.json", ["n"])
    command = ["parapipe", "run", model, "--plan", plan, "--input", "-", "-o", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        run.stdin.write(b"\x01")
        assert run.stdout.read(1) == b"\xff"


def test_a_flag_that_cannot_apply_is_an_error(model, plan, tmp_path):
    np.save(tmp_path / "x.npy", image())
    run = ["run", model, "--plan", plan]
    for flags in [["--mean", 0.5], ["--std", 1]]:
        assert "need --raw rgb24" in refusal(*run, *flags)
        assert "need --raw rgb24" in refusal(*run, "--input", tmp_path / "x.npy", *flags)
        assert "need --raw rgb24" in refusal(*run, "--input", "-", *flags)
    assert "finite" in refusal(*run, "--input", "-", "--raw", "rgb24", "--mean", "nan")
    assert "--output - is for raw frames" in refusal(*run, "--output", "-")

    text = "g (uint8[1, 3, 4, 4] x) => (float[1, 3, 4, 4] y) { [cast] y = Cast <to = 1> (x) }"
    pixels = save_model(tmp_path / "pixels.onnx", text)
    cast = save_alternating_plan(tmp_path / "cast.json", ["cast"])
    _, said = piped(pixels, cast, bytes(48), "--raw", "rgb24", "--mean", "0.5", status=2)
    assert "takes uint8 pixels as they are" in said

    modelled = ["profile", model, "-o", tmp_path / "c.json", "--soc", "a311d", "--modelled"]
    assert "--power-command" in refusal(*modelled, "--power-command", "echo 1")
    assert "give one" in refusal("bench", model, "--plan", plan, "--seconds", 1, "--frames", 5)
    assert "nope" in refusal("export", model, "--plan", plan, "-o", tmp_path, "--soc", "nope")
    assert "is for a model" in refusal("inspect", plan, "--ort-library", "other.so")


def test_raw_output_whose_size_varies_is_refused_before_it_loses_its_boundaries(tmp_path):
    text = "g (float[4] x) => (int64[1, n] y) { [find] y = NonZero(x) }"
    model = save_model(tmp_path / "m.onnx", text)
    plan = save_alternating_plan(tmp_path / "p.json", ["find"])
    data = np.float32([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 1, 0]]).tobytes()
    output, said = piped(model, plan, data, "-o", "-", status=2)
    assert np.frombuffer(output, np.int64).tolist() == [0, 3, 1, 2]
    assert "was 1x2, and is 1x3 in frame 2" in said and "give --output a folder" in said
    piped(model, plan, data, "-o", tmp_path / "out")
    assert np.load(tmp_path / "out/frame000002.npz")["y"].tolist() == [[0, 1, 2]]


def test_a_bad_file_in_a_folder_fails_alone_and_its_old_result_is_named(model, plan, tmp_path):
    frames, out = tmp_path / "frames", tmp_path / "out"
    frames.mkdir()
    for number, name in enumerate("abc"):
        np.save(frames / f"{name}.npy", image(number))
    run = ["run", model, "--plan", plan, "--input", frames, "-o", out]
    assert "stale" not in cli(*run).stderr + cli(*run).stderr

    (frames / "b.npy").write_bytes(b"half a file")
    np.save(frames / "c.npy", image(7))
    said = cli(*run, status=2).stderr
    assert "b.npy: it is cut short" in said and "1 stale file from before" in said
    assert_same(np.load(out / "c.npz"), uncut_outputs(model, {"x": image(7)}))


def test_a_rerun_names_what_it_did_not_replace_and_deletes_nothing(model, plan, tmp_path):
    out = tmp_path / "out"
    piped(model, plan, image().tobytes() * 4, "-o", out)
    (out / "notes.txt").write_text("mine")
    output, said = piped(model, plan, image(1).tobytes() * 2, "-o", out, "--json")
    assert json.loads(output)["stale"] == ["frame000002.npz", "frame000003.npz"]
    assert "2 stale files" in said and len(list(out.iterdir())) == 5


def test_so_does_export(model, plan, tmp_path):
    operators = ["stem", "left", "right", "join", "pool"]
    uncut = save_plan(tmp_path / "uncut.json", lane([[(CORES[0], operators)]]))
    assert cli("export", model, "--plan", plan, "-o", tmp_path).stderr == ""
    assert "4 stale files" in cli("export", model, "--plan", uncut, "-o", tmp_path).stderr


def test_plan_removes_its_own_stale_plans_but_no_file_of_the_users(tmp_path):
    table = {"format": "parapipe-costs", "version": 1, "processors": [{"name": "a"}]}
    costs = write_json(tmp_path / "c.json", table | {"operators": [{"name": "o", "ms": {"a": 1}}]})
    first = cli_json("plan", costs, "-o", tmp_path)["latency"]["file"]
    ours, copied = tmp_path / "plans/plan-02.json", tmp_path / "plans/plan-42.json"
    for path in [ours, copied]:
        path.write_bytes((tmp_path / first).read_bytes())
    theirs = [
        copied,
        write_json(tmp_path / "energy.json", {"watts": [1, 2]}),
        save_plan(tmp_path / "plans/plan-03.json", lane([[("a", ["o"])]])),
    ]
    assert "'plan-42.json'" in cli("plan", costs, "-o", tmp_path).stderr
    assert not ours.exists() and all(path.exists() for path in theirs)
    assert "are stale" in cli("plan", costs, "-o", tmp_path, "--min-fps", 5000, status=1).stderr
