"""Stream a million frames with faults among them, and check each result and the memory in use.

Four streams of a deployment share them. A runner on a folder runs beside those, and changes its
plan as its load comes and goes.

Run it as `./dev exec python bench/soak.py`.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import parapipe

MODEL = """<ir_version: 8, opset_import: ["" : 17]>
soak (int64[1] number, int64[1] index) => (int64[1] y) <int64[2] table = {0, 0}> {
    [twice] a = Add(number, number)
    [look] b = Gather(table, index)
    [add] c = Add(a, b)
    [subtract] y = Sub(c, number)
}"""
# Each stage lists its tasks, as a core and an operator.
PIPELINE = [[(0, "twice"), (1, "look")], [(1, "add")], [(0, "subtract")]]
ONE_STAGE = [[(0, "twice"), (0, "look"), (0, "add"), (0, "subtract")]]
STREAMS: list[dict[str, Any]] = [
    {"name": "urgent", "plan": "latency.json", "fps": 5000, "deadline_ms": 1},
    {"name": "lax", "plan": "throughput.json", "fps": 100, "deadline_ms": 100},
    {"name": "follower", "plan": "throughput.json", "follows": "lax", "per_result": 3},
    {"name": "rest", "plan": "latency.json"},
]
WAVE = 250
FAULT_EVERY = 997
MOST_GROWTH_MB = 2


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def save(path: Path, kind: str, **fields: object) -> None:
    path.write_text(json.dumps({"format": f"parapipe-{kind}", "version": 1, **fields}))


def save_files(folder: Path) -> None:
    cores = [f"cpu{cpu}" for cpu in sorted(os.sched_getaffinity(0))]
    for name, tasks, frames in [("latency", ONE_STAGE, 1), ("throughput", PIPELINE, 8)]:
        stages = [
            {"tasks": [{"processor": cores[i % len(cores)], "operators": [op]} for i, op in stage]}
            for stage in tasks
        ]
        save(
            folder / f"{name}.json", "plan", lanes=[{"frames_in_flight": frames, "stages": stages}]
        )

    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    streams = [stream | {"model": "model.onnx"} for stream in STREAMS]
    save(folder / "deployment.json", "deployment", streams=streams)


def frame_of(number: int) -> dict[str, Any]:
    """An index past the table makes the engine fail."""
    return {"number": [number], "index": [9 if number % FAULT_EVERY == 0 else 1]}


def results_of(runner: parapipe.Runner, numbers: range) -> Iterator[Callable[[], Any]]:
    """For each frame, a function that gives its outputs. Backlogs alternate with single frames."""
    for first in range(0, len(numbers), 2 * WAVE):
        backlog = numbers[first : first + WAVE]
        results = runner.map(map(frame_of, backlog))
        yield from [results.__next__] * len(backlog)
        if next(results, None) is not None:
            sys.exit("there are more results than frames")
        for number in numbers[first + WAVE : first + 2 * WAVE]:
            yield partial(runner.run, frame_of(number))


def check(runner: parapipe.Runner, numbers: range) -> None:
    for number, result in zip(numbers, results_of(runner, numbers), strict=True):
        is_fault = number % FAULT_EVERY == 0
        try:
            is_right = result()["y"][0] == number and not is_fault
        except parapipe.RunError:
            is_right = is_fault
        if not is_right:
            sys.exit(f"frame {number} was lost, out of order or wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000, help="of the deployment")
    tenth = parser.parse_args().frames // len(STREAMS) // 10

    memory_mb = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(STREAMS) + 1) as pool:
        folder = Path(scratch)
        save_files(folder)
        chip, moving = parapipe.Deployment(folder), parapipe.Runner(folder / "model.onnx", folder)
        for first in range(0, 10 * tenth, tenth):
            checker = partial(check, numbers=range(first, first + tenth))
            list(pool.map(checker, [*chip.values(), moving]))
            memory_mb.append(resident_mb())

    for name, runner in {**chip, "folder": moving}.items():
        stats = runner.stats()
        print(
            f"{name}: {stats['submitted']} frames in order, {stats['failed']} of them faults, "
            f"{stats['plan_switches']} changes of plan"
        )
    print("MB in use at each tenth:", np.round(memory_mb, 1))
    if memory_mb[-1] - memory_mb[0] > MOST_GROWTH_MB:
        sys.exit("memory grew")


if __name__ == "__main__":
    main()
