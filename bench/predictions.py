"""How well the cost table from `tune` predicts plans on this machine, those it never ran included.

Run it as `./dev exec-peers python bench/predictions.py MODEL...`, with nothing else going. Each
model is tuned on equal cores, and again beside the slow-core stand-in. Then the front and some
hand-written plans take turns with a fixed plan, which is the uncut model on the first core. The
machine's speed drifts, so each figure counts as a multiple of the fixed plan's, both where it is
measured and where it is predicted.
"""

import argparse
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from common import markdown, parapipe, rmspe, save_uncut_plan
from speed import slow_core
from turns import CPUS

FIGURES = ["fps", "latency_ms"]
TRIAL_SECONDS = 0.5

# For each plan and figure, its multiple of the fixed plan's figure.
Ratios = dict[str, dict[str, float]]


def hand_written(names: list[str], folder: Path) -> dict[str, Path]:
    """Plans that `tune` does not try, on the two cores by turns."""

    def tasks(length: int) -> list[Any]:
        runs = [names[at : at + length] for at in range(0, len(names), length)]
        return [{"processor": f"cpu{CPUS[i % 2]}", "operators": r} for i, r in enumerate(runs)]

    stages = {
        "thirds by turns": [{"tasks": tasks(len(names) // 3 + 1)}],
        "runs of ten by turns": [{"tasks": tasks(10)}],
        "a pipeline of halves": [{"tasks": [task]} for task in tasks(len(names) // 2 + 1)],
        "an uneven pipeline": [{"tasks": [task]} for task in tasks(len(names) * 3 // 4)],
    }
    files = {name: folder / f"{name}.json" for name in stages}
    for name, file in files.items():
        plan = {"format": "parapipe-plan", "version": 1, "lanes": [{"stages": stages[name]}]}
        file.write_text(json.dumps(plan))
    return files


def measure(model: Path, plans: dict[str, Path], fixed: Path, rounds: int) -> list[Ratios]:
    """Each trial is set against the trials of the fixed plan just before and after it."""

    def trial(plan: Path) -> Any:
        return parapipe("bench", model, "--plan", plan, "--seconds", TRIAL_SECONDS)

    by_round: list[Ratios] = [{} for _ in range(rounds)]
    before = trial(fixed)
    for ratios in by_round:
        for name, plan in plans.items():
            own, after = trial(plan), trial(fixed)
            ratios[name] = {f: own[f] / geometric_mean([before[f], after[f]]) for f in FIGURES}
            before = after
    return by_round


def medians(by_round: list[Ratios], figure: str) -> list[float]:
    return [median(ratios[name][figure] for ratios in by_round) for name in by_round[0]]


def evaluate(model: Path, folder: Path, args: argparse.Namespace) -> list[str]:
    """The model's cells.

    The noise is half the error between the odd and the even rounds. The drift is how well the
    earlier rounds predict the later ones, which a table from before them all can hardly beat.
    """
    tuned = parapipe("tune", model, "-o", folder, "--time-limit", args.time_limit)
    costs = folder / "costs.json"
    names = [operator["name"] for operator in json.loads(costs.read_text())["operators"]]
    plans = {plan["name"]: Path(plan["file"]) for plan in tuned["plans"]}
    plans |= hand_written(names, folder)
    fixed = save_uncut_plan(folder / "fixed.json", f"cpu{CPUS[0]}", names)

    by_round = measure(model, plans, fixed, args.rounds)
    of_fixed = parapipe("estimate", costs, fixed)
    estimates = [parapipe("estimate", costs, plan) for plan in plans.values()]
    predicted = {f: [estimate[f] / of_fixed[f] for estimate in estimates] for f in FIGURES}
    for name, ours, real in zip(plans, predicted["fps"], medians(by_round, "fps"), strict=True):
        print(f"{model.stem}, {name}: frame rate predicted {ours / real - 1:+.1%} off", flush=True)

    errors = [rmspe(predicted[f], medians(by_round, f)) for f in FIGURES]
    noise = rmspe(medians(by_round[::2], "fps"), medians(by_round[1::2], "fps")) / 2
    half = args.rounds // 2
    drift = rmspe(medians(by_round[:half], "fps"), medians(by_round[half:], "fps"))
    return [str(len(plans)), *(f"{error:.1f}%" for error in [*errors, noise, drift])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--cores", nargs="+", choices=["equal", "unequal"])
    parser.add_argument("--time-limit", type=float, default=60, help="seconds for each tuning")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a folder for the tuned plans")
    args = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for cores in args.cores or ["equal", "unequal"]:
            with slow_core() if cores == "unequal" else nullcontext():
                for model in args.models:
                    folder = Path(args.keep or scratch) / f"{model.stem}-{cores}"
                    rows.append([model.stem, cores, *evaluate(model, folder, args)])
    print(markdown(["Model", "Cores", "Plans", "Frame rate", "Latency", "Noise", "Drift"], rows))


if __name__ == "__main__":
    main()
