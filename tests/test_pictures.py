"""JPEG and PNG files as --input, against what Pillow makes of them."""

import shlex
import struct
import zlib

import numpy as np
import parapipe
import pytest
from helpers import cli, cli_json, image, refusal, save_alternating_plan, save_model
from PIL import Image, ImageOps, PngImagePlugin


@pytest.fixture
def photo():
    coarse = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
    return Image.fromarray(coarse).resize((90, 60), Image.BICUBIC)


@pytest.fixture
def command(tmp_path):
    """Gives the start of a command that runs a model whose output is its input."""

    def command(port="float[1, 3, h, w]"):
        text = f"g ({port} x) => ({port} y) {{ [copy] y = Identity(x) }}"
        model = save_model(tmp_path / "copy.onnx", text)
        return ["run", model, "--plan", save_alternating_plan(tmp_path / "plan.json", ["copy"])]

    return command


@pytest.fixture
def fed(command, tmp_path):
    def fed(file, port="float[1, 3, h, w]", *flags):
        cli(*command(port), "--input", file, "-o", tmp_path / "y.npz", *flags)
        return np.load(tmp_path / "y.npz")["y"][0]

    return fed


def planes(picture):
    return np.asarray(picture.convert("RGB")).transpose(2, 0, 1) / 255


@pytest.mark.parametrize(
    ("name", "mode", "keywords"),
    [
        ("a.png", "RGB", {}),
        ("a.png", "RGBA", {}),
        ("a.png", "P", {}),
        ("a.png", "L", {}),
        ("a.png", "1", {}),
        ("a.JPG", "RGB", {}),
        ("a.jpeg", "RGB", {"progressive": True, "subsampling": 0}),
        ("a.jpg", "L", {}),
        ("really-png.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_each_kind_of_file_gives_its_colours(name, mode, keywords, photo, fed, tmp_path):
    picture = photo.convert(mode)
    if mode == "RGBA":
        picture.putalpha(100)
    picture.save(tmp_path / name, **keywords)
    with Image.open(tmp_path / name) as saved:
        np.testing.assert_allclose(fed(tmp_path / name), planes(saved), atol=1.1 / 255)


def test_sixteen_bits_give_what_eight_do(photo, fed, tmp_path):
    grey = photo.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_allclose(fed(tmp_path / "deep.png"), planes(grey), atol=1e-6)


def test_a_gamma_and_a_cameras_padding_change_nothing(photo, fed, tmp_path):
    linear = PngImagePlugin.PngInfo()
    linear.add(b"gAMA", struct.pack(">I", 100_000))
    photo.save(tmp_path / "linear.png", pnginfo=linear)
    np.testing.assert_allclose(fed(tmp_path / "linear.png"), planes(photo), atol=1e-6)

    photo.save(clean := tmp_path / "clean.jpg")
    (tmp_path / "padded.jpg").write_bytes(clean.read_bytes()[:-2] + bytes(40) + b"\xff\xd9")
    np.testing.assert_array_equal(fed(tmp_path / "padded.jpg"), fed(clean))


@pytest.mark.parametrize("orientation", range(10))
def test_a_photograph_is_turned_upright(orientation, photo, fed, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo.save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as saved:
        expected = planes(ImageOps.exif_transpose(saved))
    np.testing.assert_allclose(fed(tmp_path / "a.jpg"), expected, atol=1.1 / 255)


@pytest.mark.parametrize(("width", "height"), [(16, 16), (224, 100), (90, 7), (1, 1)])
def test_a_picture_is_stretched_and_scaled(width, height, photo, fed, tmp_path):
    photo.save(tmp_path / "a.png")
    mean, std = np.array([0.4, 0.5, 0.6])[:, None, None], 0.5
    flags = ["--mean", "0.4,0.5,0.6", "--std", std]
    got = fed(tmp_path / "a.png", f"float[n, 3, {height}, {width}]", *flags)
    expected = planes(photo.resize((width, height), Image.BILINEAR))
    np.testing.assert_allclose(got * std + mean, expected, atol=1.1 / 255)


def test_other_layouts_and_types(photo, fed, tmp_path):
    photo.save(file := tmp_path / "a.png")
    np.testing.assert_array_equal(fed(file, "uint8[1, h, w, 3]"), photo)
    np.testing.assert_allclose(fed(file, "float16[1, 3, h, w]"), planes(photo), atol=1e-3)
    np.testing.assert_allclose(
        fed(file, "double[1, 1, h, w]")[0] * 255, photo.convert("L"), atol=1.1
    )


def test_a_folder_goes_on_past_a_damaged_picture(photo, command, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in ["1.jpg", "2.png", "3.jpg", "4.png"]:
        photo.save(folder / name)
    for name in ["3.jpg", "4.png"]:
        (folder / name).write_bytes((folder / name).read_bytes()[:-400])
    (folder / "._1.jpg").write_text("what macOS leaves")

    said = cli(*command(), "--input", folder, "-o", tmp_path / "out", status=2).stderr
    assert "3.jpg: the JPEG" in said and "4.png: the PNG" in said
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1.npz", "2.npz"]

    # Pictures are often kept beside the arrays that were made from them.
    np.save(folder / "1.npy", image())
    assert cli_json(*command(), "--input", folder)["frames"] == 1


def test_what_cannot_be_read_is_named(photo, command, tmp_path):
    photo.save(png := tmp_path / "a.png")
    assert "not one picture" in refusal(*command("float[2, 3, 8, 8]"), "--input", png)
    assert "--mean and --std" in refusal(*command(), "--input", png, "--mean", "1,2")
    assert "cannot be 0" in refusal(*command(), "--input", png, "--std", "0")

    photo.convert("CMYK").save(tmp_path / "print.jpg")
    assert "CMYK" in refusal(*command(), "--input", tmp_path / "print.jpg")
    photo.save(tmp_path / "a.webp")
    assert "nor a JPEG or PNG" in refusal(*command(), "--input", tmp_path / "a.webp")

    content = png.read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    png.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    assert "over the limit" in refusal(*command(), "--input", png)


def test_tune_takes_pictures_and_suggests_the_same_scaling(photo, model, tmp_path):
    photo.save(tmp_path / "a.jpg")
    flags = ["--input", tmp_path / "a.jpg", "--mean=-0.5", "--std", "0.25,0.5,1"]
    tuned = cli_json("tune", model, "-o", tmp_path / "out", "--time-limit", 2, *flags)
    assert "--mean -0.5 --std 0.25,0.5,1" in " ".join(shlex.split(tuned["next"]))
    cli(*shlex.split(tuned["next"])[1:])
    assert "arrays are used as they are" in refusal("tune", model, "-o", tmp_path, "--mean", 1)


@pytest.mark.in_process
def test_pythons_tune_takes_arrays(tmp_path):
    text = "g (float[n, 3, 16, 16] x) => (float[n, 3, 16, 16] y) { y = Relu(x) }"
    model, out = save_model(tmp_path / "m.onnx", text), tmp_path / "out"

    def endless():
        while True:
            yield {"x": image(batch=7)}

    for batch, frames in [(5, image(batch=5)), (6, [image(batch=6)] * 2), (7, endless())]:
        lines = []
        parapipe.tune(model, out, input=frames, time_limit=1, progress=lines.append)
        assert any(line.endswith(f"profiling it at {batch}x3x16x16") for line in lines)

    for frames, words in [
        ([], "no frames"),
        (3, "not a int"),
        (["a.jpg", "b.jpg"], "give the folder"),
        ([image(), {"z": image()}], "frame 1"),
    ]:
        with pytest.raises(parapipe.InputError, match=words):
            parapipe.tune(model, out, input=frames, time_limit=1)
