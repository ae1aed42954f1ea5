"""How well a tuned folder's cost table predicts plans, those that `tune` never ran included.

Run it as `./dev exec python bench/predictions.py MODEL FOLDER`, on a folder that `tune` has
just written, with nothing else going. Pass --unequal if it was tuned beside the slow-core
stand-in.
"""

import argparse
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import Any

from common import parapipe, rmspe
from speed import slow_core
from turns import CPUS

ROUNDS = 3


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
    costs = tuned / "costs.json"
    plans = [*sorted(tuned.glob("plans/*.json")), *hand_written(costs, folder)]
    replicas = folder / "replicas.json"
    uncut = [operator["name"] for operator in json.loads(costs.read_text())["operators"]]
    lanes = [{"stages": [{"tasks": [{"processor": f"cpu{c}", "operators": uncut}]}]} for c in CPUS]
    replicas.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": lanes}))

    trials: dict[Path, list[Any]] = {plan: [] for plan in [*plans, replicas]}
    for _ in range(ROUNDS):
        for plan, results in trials.items():
            results.append(parapipe("bench", model, "--plan", plan, "--frames", 12))

    def measured(plan: Path, field: str) -> float:
        return float(median(result[field] for result in trials[plan]))

    predicted = [parapipe("estimate", costs, plan) for plan in plans]
    for field in ("latency_ms", "fps"):
        error = rmspe([p[field] for p in predicted], [measured(plan, field) for plan in plans])
        print(f"RMSPE of {field} over {len(plans)} plans: {error:.1f}%")
    for field in ("fps", "p99_ms"):
        share = measured(plans[0], field) / measured(replicas, field)
        print(f"{field} of the latency plan over the replicas': {share:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tuned", type=Path)
    parser.add_argument("--unequal", action="store_true")
    args = parser.parse_args()
    cores = slow_core() if args.unequal else nullcontext()
    with cores, tempfile.TemporaryDirectory() as folder:
        report(args.model, args.tuned, Path(folder))


if __name__ == "__main__":
    main()
