"""Tune a model several times, and see how near each run's latency plan comes to the best one.

Run it as `./dev exec-peers python bench/picks.py models/googlenet.onnx`, with nothing else going.
The plans of all runs are timed in turn afterwards, with the uncut model on each engine's teams.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import parapipe
from common import markdown, save_uncut_plan
from common import parapipe as command
from speed import random_frame, tune
from turns import Ratio, Side, latency_turn, take_turns


def uncut_teams(model: Path, tuned: Path, folder: Path) -> dict[str, Path]:
    """By name, a plan for each team that can run all of the model."""
    table = json.loads((tuned / "costs.json").read_text())
    operators = [operator["name"] for operator in command("inspect", model)["operators"]]
    teams = [entry["name"] for entry in table["processors"] if len(entry.get("units", [])) > 1]
    return {
        f"Uncut on `{team}`": save_uncut_plan(folder / f"team-{number}.json", team, operators)
        for number, team in enumerate(teams)
        if all(team in operator["ms"] for operator in table["operators"])
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with fixed-size float32 inputs")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--time-limit", type=float, default=60, help="for tune, in seconds")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        runs = [Path(scratch, f"Run {number + 1}") for number in range(args.runs)]
        plans = {
            run.name: tune(args.model, run, args.time_limit, []) / "latency.json" for run in runs
        }
        plans |= uncut_teams(args.model, runs[0], Path(scratch))

        frame = random_frame(args.model, seed=0)
        sides = [
            Side(name, latency_turn(partial(parapipe.Runner(args.model, plan).run, frame)))
            for name, plan in plans.items()
        ]
        take_turns(sides, args.rounds)

    # The medians of the times drift with the machine, so even the best is chosen by ratios.
    best = min(sides, key=lambda side: Ratio.of(side, sides[0]).middle)
    rows = [[side.name, f"{side.ms:.1f}", Ratio.of(best, side)] for side in sides]
    print(markdown(["Plan", "Latency, ms", "Speed, to the best"], rows))


if __name__ == "__main__":
    main()
