"""Interrupts, full disks, external data and inputs beyond the limits."""

import json
import os
import resource
import signal
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from helpers import (
    CORES,
    assert_same,
    cli,
    image,
    lane,
    refusal,
    save_alternating_plan,
    save_model,
    save_plan,
    uncut_outputs,
)
from onnx import helper


def interrupt(command, after):
    """Sends Ctrl-C once a line of standard error has these words."""
    with subprocess.Popen(
        map(str, command), stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert any(after in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=120)
    return process.returncode, output, errors


@pytest.mark.parametrize("after", ["mapping", "in turn"])
def test_an_interrupted_tune_keeps_its_best_plans(model, tmp_path, after):
    status, output, _ = interrupt(
        ["parapipe", "tune", model, "-o", tmp_path, "--time-limit", 8], after
    )
    assert status == 130
    assert "interrupted" in output
    cli("verify", model, "--plan", tmp_path / "latency.json")


def test_ctrl_c_ends_an_endless_stream_in_python(model, plan):
    script = f"""
import itertools, sys, numpy, parapipe
with parapipe.Runner({str(model)!r}, {str(plan)!r}) as runner:
    results = runner.map(itertools.repeat({{"x": numpy.zeros((1, 3, 16, 16), "f")}}))
    print("streaming", next(results).keys(), file=sys.stderr)
    for _ in results: pass
"""
    assert "KeyboardInterrupt" in interrupt([sys.executable, "-c", script], "streaming")[2]


def test_a_failed_frame_does_not_stop_the_others(tmp_path):
    text = "g (int64[1] i) => (float[1] y) { [look] y = Gather(values, i) }"
    model = save_model(tmp_path / "m.onnx", text, values=np.arange(4, dtype=np.float32))
    plan = save_alternating_plan(tmp_path / "p.json", ["look"])
    for name, index in [("a", 1), ("b", 9), ("c", 3)]:
        np.save(tmp_path / f"{name}.npy", [index])
    result = cli(
        "run", model, "--plan", plan, "--input", tmp_path, "-o", tmp_path / "out", status=1
    )
    assert "b.npy: task 0" in result.stderr
    assert {p.name: np.load(p)["y"].item() for p in (tmp_path / "out").iterdir()} == {
        "a.npz": 1,
        "c.npz": 3,
    }


def test_a_full_disk_leaves_the_earlier_files_whole(model, plan, tmp_path):
    out = tmp_path / "out"
    cli("tune", model, "-o", out, "--time-limit", 1)
    cli("run", model, "--plan", plan, "-o", out / "y.npz")

    def contents():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    before = contents()
    for room, command in [
        (200, ["run", model, "--plan", plan, "-o", out / "y.npz"]),
        (2000, ["plan", out / "costs.json", "-o", out]),
    ]:
        result = cli(
            *command,
            status=1,
            preexec_fn=lambda n=room: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
        )
        assert "cannot write" in result.stderr
        assert contents() == before


def test_external_data_may_be_a_link_but_not_a_path_outside(model, plan, tmp_path):
    (tmp_path / "in").mkdir()
    linked = tmp_path / "in" / "m.onnx"
    onnx.save(onnx.load(model), linked, save_as_external_data=True, location="w.bin")
    (tmp_path / "in" / "w.bin").rename(tmp_path / "blob")
    (tmp_path / "in" / "w.bin").symlink_to(tmp_path / "blob")
    np.save(tmp_path / "x.npy", image())
    cli("run", linked, "--plan", plan, "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    assert_same(np.load(tmp_path / "y.npz"), uncut_outputs(model, {"x": image()}))

    for location in ["../blob", "a/../../blob", str(tmp_path / "blob")]:
        proto = onnx.load(linked, load_external_data=False)
        proto.graph.initializer[0].external_data[0].value = location
        (tmp_path / "in" / "bad.onnx").write_bytes(proto.SerializeToString())
        assert "outside the model's folder" in refusal("inspect", tmp_path / "in" / "bad.onnx")
    os.truncate(tmp_path / "blob", 5000)
    assert "w.bin is cut short" in refusal("inspect", linked)


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer reserves terabytes")
def test_input_beyond_a_limit_is_refused_under_a_memory_cap(model, plan, tmp_path):
    def capped(*args):
        cap = 1 << 30
        return cli(
            *args, status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        ).stderr

    for name, words in [("huge.json", "limit of 128 MiB"), ("huge.onnx", "limit of 2 GB")]:
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, 3 << 30)
        assert words in capped("inspect", tmp_path / name)
    (tmp_path / "deep.json").write_text("[" * 10**6)
    assert "limit of 32 levels" in capped("inspect", tmp_path / "deep.json")
    (tmp_path / "wide.json").write_text("[" + "[]," * 30_000_000 + "0]")
    assert "limit of 5000000 values" in capped("inspect", tmp_path / "wide.json")

    table = {"format": "parapipe-costs", "version": 1, "processors": [{"name": "a"}]}
    (tmp_path / "many.json").write_text(json.dumps(table | {"operators": [{}] * 500_001}))
    assert "limit of 500000" in capped("inspect", tmp_path / "many.json")
    nodes = [helper.make_node("Neg", ["x"], ["y"])] * 500_001
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], [])), tmp_path / "many.onnx")
    assert "limit of 500000" in capped("inspect", tmp_path / "many.onnx")

    deep = save_plan(tmp_path / "p.json", lane([[(CORES[0], ["stem"])]], 10**9))
    assert "from 1 to 1024" in capped("run", model, "--plan", deep)
    with (tmp_path / "claim.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**6,) * 2}
        )
    assert "cut short" in capped("run", model, "--plan", plan, "--input", tmp_path / "claim.npy")
    with zipfile.ZipFile(tmp_path / "claim.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = 3 << 30
    assert "limit of 2048 MiB" in capped(
        "run", model, "--plan", plan, "--input", tmp_path / "claim.npz"
    )
