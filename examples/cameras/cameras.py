"""Two cameras share a detector, and a classifier looks at what it finds in front.

The streams are in workload.json, which is tuned on the first run. The cameras give noise, so put
your own in the place of `camera`.
"""

import argparse
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import numpy.typing as npt
import parapipe

Array = npt.NDArray[np.float32]
WORKLOAD = Path(__file__).with_name("workload.json")
LEAST_SCORE = 0.25
MOST_OBJECTS = 3


def side_of(runner: parapipe.Runner) -> int:
    """For a model whose input is 1x3xSxS."""
    shape = runner.inputs[0].shape
    assert shape and isinstance(shape[-1], int)
    return shape[-1]


def camera(side: int, fps: float, seconds: float) -> Iterator[Array]:
    random = np.random.default_rng()
    began = time.monotonic()
    for due in np.arange(0, seconds, 1 / fps):
        picture = random.random((1, 3, side, side), np.float32)
        time.sleep(max(0, began + due - time.monotonic()))
        yield picture


def crops(picture: Array, detections: Array, side: int) -> Iterator[Array]:
    """Each column of `detections` is a box's centre and size, and then its score for each class."""
    scores = detections[4:].max(axis=0)
    for best in np.argsort(-scores)[:MOST_OBJECTS]:
        if scores[best] < LEAST_SCORE:
            return
        x, y, width, height = detections[:4, best]
        steps = np.linspace(-0.5, 0.5, side)
        rows = np.clip(y + height * steps, 0, picture.shape[2] - 1).astype(int)
        columns = np.clip(x + width * steps, 0, picture.shape[3] - 1).astype(int)
        yield picture[:, :, rows][:, :, :, columns]


def feed(detector: parapipe.Runner, fps: float, seconds: float) -> None:
    """Each picture is also its own tag, so that it comes back with its result."""
    try:
        for picture in camera(side_of(detector), fps, seconds):
            detector.submit({detector.input_names[0]: picture}, tag=picture)
    finally:
        detector.finish()


def follow(detector: parapipe.Runner, classifier: parapipe.Runner) -> None:
    try:
        for result in detector.results():
            if result.outputs is None:
                continue
            detections = result.outputs[detector.output_names[0]][0]
            for crop in crops(result.tag, detections, side_of(classifier)):
                classifier.submit({classifier.input_names[0]: crop})
    finally:
        classifier.finish()


def use_results(runner: parapipe.Runner) -> None:
    """An application would act on each result's `outputs` here."""
    for result in runner.results():
        if result.error and not result.dropped:
            print(result.error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the deployment's folder")
    parser.add_argument("--seconds", type=float, default=10, help="how long the cameras run")
    parser.add_argument("--time-limit", type=float, default=60, help="for tuning, in seconds")
    args = parser.parse_args()
    fps = {
        stream["name"]: stream.get("fps") for stream in json.loads(WORKLOAD.read_text())["streams"]
    }

    if not (args.out / "deployment.json").exists():
        parapipe.tune(WORKLOAD, args.out, time_limit=args.time_limit)
    with ThreadPoolExecutor(5) as pool, parapipe.Deployment(args.out / "deployment.json") as chip:
        threads = [
            pool.submit(feed, chip["front"], fps["front"], args.seconds),
            pool.submit(feed, chip["rear"], fps["rear"], args.seconds),
            pool.submit(follow, chip["front"], chip["classify"]),
            pool.submit(use_results, chip["rear"]),
            pool.submit(use_results, chip["classify"]),
        ]
        for thread in threads:
            thread.result()

        for name, stats in chip.stats()["streams"].items():
            print(
                f"{name}: {stats['frames']} frames, {stats['missed_deadlines']} late, "
                f"{stats['dropped']} dropped, p95 {stats['p95_ms'] or 0:.1f} ms"
            )


if __name__ == "__main__":
    main()
