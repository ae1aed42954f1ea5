"""Classify pictures with an ImageNet model, which is tuned on the first run. Needs Pillow."""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt
import parapipe
from PIL import Image, ImageOps

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def prepare(path: Path, side: int) -> npt.NDArray[np.float32]:
    """The middle square of a picture, as 1x3xHxW."""
    with Image.open(path) as picture:
        square = ImageOps.fit(picture.convert("RGB"), (side, side))
    pixels = (np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1)[np.newaxis].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--plans", type=Path, default=Path("out"), help="the folder of its plans")
    parser.add_argument("--side", type=int, default=224, help="of the model's input, in pixels")
    parser.add_argument("--labels", type=Path, help="a text file with a line for each class")
    args = parser.parse_args()
    labels = args.labels.read_text().splitlines() if args.labels else None

    if not (args.plans / "throughput.json").exists():
        parapipe.tune(args.model, args.plans, time_limit=10)
    with parapipe.Runner(args.model, args.plans / "throughput.json") as runner:
        frames = ({runner.input_names[0]: prepare(path, args.side)} for path in args.pictures)
        for path, outputs in zip(args.pictures, runner.map(frames), strict=True):
            scores = outputs[runner.output_names[0]].ravel()
            odds = np.exp(scores - scores.max())
            best = int(scores.argmax())
            print(f"{path}: {labels[best] if labels else best} ({odds[best] / odds.sum():.0%})")


if __name__ == "__main__":
    main()
