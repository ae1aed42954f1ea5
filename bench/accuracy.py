"""Compare each engine and precision with ONNX Runtime, on trained classifiers and photographs.

Run it as `./dev exec-peers python bench/accuracy.py MODEL...`. The models must take ImageNet's
usual input. The photographs are those that come with scikit-image. They have no labels, so this
measures how far the answers change, and not whether they are right.
"""

import argparse
import itertools
import json
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnxruntime as ort
import parapipe
from common import markdown, save_uncut_plan
from common import parapipe as command
from peers import Array, Frame
from PIL import Image
from quantise import quantised
from turns import CPUS

PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]
FOR_CALIBRATION = ["camera.png", "coins.png", "ihc.png", "motorcycle_right.png"]
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

# The model's type, the engine, and its precision. Only ncnn's bf16 runs without hardware for it:
# OpenVINO then computes in float32.
CHOICES = [
    ("float32", "ncnn", "exact"),
    ("float32", "openvino", "exact"),
    ("float32", "ncnn", "bf16"),
    ("float32", "openvino", "bf16"),
    ("int8", "onnxruntime", "exact"),
    ("int8", "ncnn", "exact"),
    ("int8", "openvino", "exact"),
]


def crops(name: str, width: int, height: int) -> list[Array]:
    """Nine squares of the photograph, each with three quarters of its shorter side."""
    path = distribution("scikit-image").locate_file(f"skimage/data/{name}")
    picture = Image.open(str(path)).convert("RGB")
    side = 0.75 * min(picture.size)
    found = []
    for across, down in itertools.product([0, 0.5, 1], repeat=2):
        left, top = across * (picture.width - side), down * (picture.height - side)
        crop = picture.resize((width, height), box=(left, top, left + side, top + side))
        values = (np.asarray(crop, np.float32) / 255 - MEAN) / DEVIATION
        found.append(np.ascontiguousarray(values.transpose(2, 0, 1)[None]))
    return found


def frames_of(model: Path, names: list[str]) -> list[Frame]:
    (port,) = ort.InferenceSession(model).get_inputs()
    height, width = port.shape[2:]
    return [{port.name: crop} for name in names for crop in crops(name, width, height)]


def scores_on(engine: str, precision: str, model: Path, frames: list[Frame], folder: Path) -> Array:
    units = [f"cpu{cpu}" for cpu in CPUS]
    team = {"name": "team", "units": units, "engine": engine, "precision": precision}
    soc = folder / "soc.json"
    soc.write_text(json.dumps({"format": "parapipe-soc", "version": 1, "processors": [team]}))
    operators = [operator["name"] for operator in command("inspect", model)["operators"]]
    plan = save_uncut_plan(folder / "plan.json", "team", operators)
    with parapipe.Runner(model, plan, soc=soc) as runner:
        return np.concatenate([next(iter(outputs.values())) for outputs in runner.map(frames)])


def compare(model: Path, folder: Path) -> list[list[str]]:
    frames = frames_of(model, PHOTOGRAPHS)
    reference = ort.InferenceSession(model)
    expected = np.concatenate([reference.run(None, frame)[0] for frame in frames])
    by_type = {
        "float32": model,
        "int8": quantised(model, frames_of(model, FOR_CALIBRATION), folder),
    }

    rows = []
    for type_name, engine, precision in CHOICES:
        scores = scores_on(engine, precision, by_type[type_name], frames, folder)
        error = (np.abs(scores - expected).max(1) / np.abs(expected).max(1)).max()
        same = (scores.argmax(1) == expected.argmax(1)).sum()
        figures = [f"{error:.2g}", f"{same} of {len(frames)}"]
        rows.append([model.stem, type_name, engine, precision, *figures])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for model in parser.parse_args().models for row in compare(model, Path(folder))]
    heading = ["Model", "Its type", "Engine", "Precision", "Largest error", "Same top class"]
    print(markdown(heading, rows))


if __name__ == "__main__":
    main()
