"""What a tuned plan costs, and how well it was predicted.

Run it as `./dev exec python bench/costs.py MODEL FOLDER`, on a folder that `tune` has just written,
with nothing else going. Pass --unequal if it was tuned beside the slow-core stand-in.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import Any

from common import parapipe, rmspe
from speed import CPUS, slow_core

ROUNDS = 3
MEASURE = """
import sys, time, numpy, resource, {module}
began = time.perf_counter()
session = {module}.InferenceSession(*sys.argv[1:])
loaded = time.perf_counter() - began
frame = {{i.name: numpy.ones(i.shape, "f4") for i in session.get_inputs()}}
for _ in range(5):
    session.run(None, frame)
time.sleep(0.5)
before = time.process_time()
time.sleep(1)
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(loaded, int(peak) / 1000, time.process_time() - before)
"""


def in_a_fresh_process(module: str, *files: Path) -> list[float]:
    """The seconds to load, the peak MB, and the share of a core used while idle."""
    command = [sys.executable, "-c", MEASURE.format(module=module), *map(str, files)]
    return list(map(float, subprocess.check_output(command).split()))


def hand_written(costs: Path, folder: Path) -> list[Path]:
    """Plans that `tune` does not try: thirds by turns, an uneven pipeline, and runs of ten."""
    names = [operator["name"] for operator in json.loads(costs.read_text())["operators"]]

    def tasks(length: int) -> list[Any]:
        runs = [names[at : at + length] for at in range(0, len(names), length)]
        return [{"processor": f"cpu{CPUS[i % 2]}", "operators": r} for i, r in enumerate(runs)]

    lanes = [
        {"stages": [{"tasks": tasks(len(names) // 3 + 1)}]},
        {"stages": [{"tasks": [task]} for task in tasks(len(names) * 3 // 4)]},
        {"stages": [{"tasks": tasks(10)}]},
    ]
    files = [folder / f"{number}.json" for number in range(len(lanes))]
    for file, lane in zip(files, lanes, strict=True):
        file.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": [lane]}))
    return files


def report(model: Path, tuned: Path, folder: Path) -> None:
    costs, quickest = tuned / "costs.json", tuned / "latency.json"
    plans = [*sorted(tuned.glob("plans/*.json")), *hand_written(costs, folder)]
    replicas = folder / "replicas.json"
    uncut = [operator["name"] for operator in json.loads(costs.read_text())["operators"]]
    lanes = [{"stages": [{"tasks": [{"processor": f"cpu{c}", "operators": uncut}]}]} for c in CPUS]
    replicas.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": lanes}))

    turns: dict[Path, list[Any]] = {plan: [] for plan in [*plans, replicas]}
    for _ in range(ROUNDS):
        for plan, results in turns.items():
            results.append(parapipe("bench", model, "--plan", plan, "--frames", 12))

    def measured(plan: Path, field: str) -> float:
        return float(median(result[field] for result in turns[plan]))

    predicted = [parapipe("estimate", costs, plan) for plan in plans]
    for field in ("latency_ms", "fps"):
        error = rmspe([p[field] for p in predicted], [measured(plan, field) for plan in plans])
        print(f"RMSPE of {field} over {len(plans)} plans: {error:.1f}%")
    for field in ("fps", "p99_ms"):
        share = measured(plans[0], field) / measured(replicas, field)
        print(f"{field} of the latency plan over the replicas': {share:.2f}")
    seconds, megabytes, idle = in_a_fresh_process("parapipe", model, quickest)
    theirs = in_a_fresh_process("onnxruntime", model)[1]
    print(f"loads in {seconds:.2f} s; idle, it uses {100 * idle:.2f}% of a core")
    print(f"peak memory {megabytes:.0f} MB, {megabytes / theirs:.2f}x ONNX Runtime's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tuned", type=Path)
    parser.add_argument("--unequal", action="store_true")
    args = parser.parse_args()
    cores = slow_core(3600) if args.unequal else nullcontext()
    with cores, tempfile.TemporaryDirectory() as folder:
        report(args.model, args.tuned, Path(folder))


if __name__ == "__main__":
    main()
