"""Frames as people save them, and as they get them wrong."""

import io
import pickle

import numpy as np
import onnx
import pytest
from helpers import (
    assert_same,
    cli,
    image,
    refusal,
    save_alternating_plan,
    save_model,
    uncut_outputs,
)
from onnx import numpy_helper

X = image()


def saved(save, *args, **kwargs):
    buffer = io.BytesIO()
    save(buffer, *args, **kwargs)
    return buffer.getvalue()


GOOD = {
    "plain.npz": saved(np.savez, x=X),
    "compressed.npz": saved(np.savez_compressed, x=X),
    "plain.npy": saved(np.save, X),
    "fortran.npy": saved(np.save, np.asfortranarray(X)),
    "big-endian.npz": saved(np.savez, x=np.asfortranarray(X.astype(">f4"))),
    "version-3.npy": saved(np.lib.format.write_array, X, (3, 0)),
    "raw.pb": numpy_helper.from_array(X).SerializeToString(),
    "typed.pb": onnx.helper.make_tensor("x", 1, X.shape, X.ravel()).SerializeToString(),
    "café au lait.npz": saved(np.savez, x=X),
}

BAD = {
    "name.npz": (saved(np.savez, image=X), "no input 'image'; its inputs are 'x'"),
    "none.npz": (saved(np.savez), "input 'x' is missing"),
    "float64.npz": (
        saved(np.savez, x=X.astype(float)),
        "type float64, but the model takes float32",
    ),
    "size.npy": (saved(np.save, image(side=8)), "shape 1x3x8x8, but must be 1x3x16x16"),
    "unbatched.npy": (saved(np.save, X[0]), "array[None]"),
    "nhwc.npy": (saved(np.save, X.transpose(0, 2, 3, 1)), "transpose(0, 3, 1, 2)"),
    "objects.npz": (saved(np.savez, x=np.array([{}])), "pickled"),
    "pickle.npy": (pickle.dumps(X), "pickle"),
    "text.npy": (saved(np.save, np.array(["a"])), "not one of ONNX's numbers"),
    "short.npy": (GOOD["plain.npy"][:500], "cut short"),
    "short.npz": (GOOD["plain.npz"][:500], "cut short"),
    "short.pb": (GOOD["raw.pb"][:500], "cut short"),
    "flipped.npz": (GOOD["plain.npz"][:999] + b"????" + GOOD["plain.npz"][1003:], "damaged"),
    "empty.npz": (b"", "empty"),
}


@pytest.mark.parametrize("name", GOOD)
def test_reads(model, plan, tmp_path, name):
    (tmp_path / name).write_bytes(GOOD[name])
    cli("run", model, "--plan", plan, "--input", tmp_path / name, "--output", tmp_path / "y.npz")
    assert_same(np.load(tmp_path / "y.npz"), uncut_outputs(model, {"x": X}))


@pytest.mark.parametrize("name", BAD)
def test_refuses(model, plan, tmp_path, name):
    content, cause = BAD[name]
    (tmp_path / name).write_bytes(content)
    files = ["--input", tmp_path / name, "--output", tmp_path / "y.npz"]
    message = refusal("run", model, "--plan", plan, *files)
    assert name in message
    assert cause in message
    assert not (tmp_path / "y.npz").exists()


def test_a_folder_of_onnx_test_data_is_one_frame(tmp_path):
    text = "g (int64[2] a, int64[2] b) => (int64[2] y) { [sub] y = Sub(a, b) }"
    model = save_model(tmp_path / "m.onnx", text)
    plan = save_alternating_plan(tmp_path / "p.json", ["sub"])
    for i, values in enumerate([[5, 7], [1, 2]]):
        onnx.save_tensor(numpy_helper.from_array(np.array(values)), tmp_path / f"input_{i}.pb")
    cli("run", model, "--plan", plan, "--input", tmp_path, "--output", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [4, 5]


def test_no_input_is_overwritten(model, plan, tmp_path):
    (tmp_path / "x.npz").write_bytes(GOOD["plain.npz"])
    for path in [tmp_path / "x.npz", tmp_path]:
        assert "overwritten" in refusal("run", model, "--plan", plan, "--input", path, "-o", path)
    assert (tmp_path / "x.npz").read_bytes() == GOOD["plain.npz"]
