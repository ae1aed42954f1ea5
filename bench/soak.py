"""Stream a million frames with faults among them, and check each result and the memory in use.

Run it as `./dev exec python bench/soak.py`.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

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
STAGES = [[(0, "twice"), (1, "look")], [(1, "add")], [(0, "subtract")]]
FAULT_EVERY = 997
MOST_GROWTH_MB = 2


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def open_runner(folder: Path) -> parapipe.Runner:
    cpus = sorted(os.sched_getaffinity(0))
    stages = [
        {
            "tasks": [
                {"processor": f"cpu{cpus[i % len(cpus)]}", "operators": [op]} for i, op in stage
            ]
        }
        for stage in STAGES
    ]
    lanes = [{"frames_in_flight": 8, "stages": stages}]
    (folder / "plan.json").write_text(
        json.dumps({"format": "parapipe-plan", "version": 1, "lanes": lanes})
    )
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    return parapipe.Runner(folder / "model.onnx", folder / "plan.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    count = parser.parse_args().frames
    # An index past the table makes the engine fail.
    frames = ({"number": [n], "index": [9 if n % FAULT_EVERY == 0 else 1]} for n in range(count))
    memory_mb, faults = [], 0
    with tempfile.TemporaryDirectory() as folder, open_runner(Path(folder)) as runner:
        results = runner.map(frames)
        for number in range(count):
            try:
                right = next(results)["y"][0] == number and number % FAULT_EVERY != 0
            except parapipe.RunError as error:
                right = number % FAULT_EVERY == 0 and str(error).startswith(f"frame {number}:")
                faults += 1
            if not right:
                sys.exit(f"frame {number} was lost, out of order or wrong")
            if (number + 1) % (count // 10) == 0:
                memory_mb.append(resident_mb())
        if next(results, None) is not None:
            sys.exit("there are more results than frames")
    print(f"{count} frames in order, {faults} of them faults")
    print("MB in use at each tenth:", np.round(memory_mb, 1))
    if memory_mb[-1] - memory_mb[0] > MOST_GROWTH_MB:
        sys.exit("memory grew")


if __name__ == "__main__":
    main()
