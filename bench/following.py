"""Compare a runner on a folder, which moves among its plans, with runners on its two ends.

Run it as `./dev exec python bench/following.py`, after `./dev export`.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import parapipe
from arrangements import stream_of
from common import markdown
from turns import CPUS, Ratio, Side, Turn, latency_turn, pinned, take_turns

MODELS = ["mobilenet-v3", "googlenet", "resnet-50"]
STREAM_S = 0.8
# The length of a turn beside the neighbour. Each side's first is not counted.
DISTURBED_S = 2


def mean_turn(runner: parapipe.Runner, frame: dict[str, Any]) -> Turn:
    """The mean and not the median, so that the frames before a change of plan count too."""

    def turn() -> float:
        began = time.perf_counter()
        frames = 0
        while time.perf_counter() < began + DISTURBED_S:
            runner.run(frame)
            frames += 1
        return 1000 * (time.perf_counter() - began) / frames

    return turn


def stream_turn(runner: parapipe.Runner, frame: dict[str, Any], count: int) -> Turn:
    def turn() -> float:
        began = time.perf_counter()
        for _ in runner.map(itertools.repeat(frame, count)):
            pass
        return 1000 * (time.perf_counter() - began) / count

    return turn


@contextmanager
def neighbour() -> Iterator[None]:
    """Two programs that never stop computing, on the first core."""
    with pinned(CPUS[:1]):
        programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def row_of(model: Path, folder: Path, args: argparse.Namespace) -> list[object]:
    frame = stream_of(model, 1, 1).frame
    found = parapipe.tune(model, folder, time_limit=args.time_limit)
    count = round(STREAM_S * found["throughput"]["measured"]["fps"])

    with (
        parapipe.Runner(model, folder) as moving,
        parapipe.Runner(model, folder / "latency.json") as quickest,
        parapipe.Runner(model, folder / "throughput.json") as fastest,
    ):
        # The folder's runner goes back and forth between the two loads, and pays for each change.
        sides = [
            Side("alone", latency_turn(partial(moving.run, frame))),
            Side("latency.json", latency_turn(partial(quickest.run, frame))),
            Side("stream", stream_turn(moving, frame, count)),
            Side("throughput.json", stream_turn(fastest, frame, count)),
        ]
        take_turns(sides, args.rounds)

        disturbed = [Side("alone", mean_turn(moving, frame)), Side("", mean_turn(quickest, frame))]
        with neighbour():
            take_turns(disturbed, rounds=1)
            take_turns(disturbed, rounds=4)

    pairs = [sides[:2], sides[2:], disturbed]
    return [model.stem, *(Ratio.of(theirs, ours) for ours, theirs in pairs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("models"), help="from ./dev export")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--time-limit", type=float, default=30, help="for tune")
    parser.add_argument("--rounds", type=int, default=12)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            row_of(args.folder / f"{name}.onnx", Path(scratch) / name, args) for name in args.models
        ]
    heading = ["Model", "Alone", "In a stream", "Alone, beside a neighbour"]
    print(markdown(heading, rows))


if __name__ == "__main__":
    main()
