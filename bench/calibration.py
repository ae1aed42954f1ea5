"""How well `calibrate` predicts published runs on an A311D, and how good its choices of plan are.

Run it as `./dev exec python bench/calibration.py DATA`. DATA holds a311d-pipelines/, with
start.costs.json and runs.jsonl.
"""

import argparse
import json
import random
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

from common import markdown, parapipe, plan, rmspe

FOLDS = 5
FEW_RUNS = 60
DRAWS = 5
LIMITS_FPS = [5, 10, 14, 16]
LIMITS_WITH_POWER_FPS = [2, 5, 9, 10.5]


@dataclass
class Setting:
    """One cut at one set of clocks, with its repeated runs."""

    file: Path
    cut: str
    runs: list[Any]

    def measured(self, figure: str) -> float:
        return float(mean(run["measured"][figure] for run in self.runs))

    def __str__(self) -> str:
        return f"{self.cut} at {' and '.join(map(str, self.runs[0]['clocks'].values()))} MHz"


def cut_of(run: Any) -> str:
    tasks = [task for stage in run["lanes"][0]["stages"] for task in stage["tasks"]]
    return ", ".join(f"{task['processor']} {len(task['operators'])}" for task in tasks)


def settings_of(runs: list[Any], folder: Path) -> list[Setting]:
    groups = defaultdict(list)
    for run in runs:
        groups[cut_of(run), json.dumps(run["clocks"]), "watts" in run["measured"]].append(run)

    settings = []
    for number, ((cut, _, _), own) in enumerate(groups.items()):
        settings.append(Setting(folder / f"{number}.plan.json", cut, own))
        settings[-1].file.write_text(json.dumps(own[0]))
    return settings


def fit(start: Path, runs: list[Any], costs: Path) -> Any:
    runs_file = costs.with_suffix(".jsonl")
    runs_file.write_text("".join(json.dumps(run) + "\n" for run in runs))
    return parapipe("calibrate", start, runs_file, "-o", costs)


def tables_without(start: Path, settings: list[Setting], groups: list[str]) -> list[Path]:
    """For each setting, a table that was fitted to the settings outside its group's fold."""
    folds = [list(dict.fromkeys(groups)).index(group) % FOLDS for group in groups]
    tables = [settings[0].file.with_suffix(f".fold{fold}.json") for fold in range(FOLDS)]
    for held_out, table in enumerate(tables):
        others = [s for s, fold in zip(settings, folds, strict=True) if fold != held_out]
        fit(start, [run for setting in others for run in setting.runs], table)
    return [tables[fold] for fold in folds]


def estimate(costs: Path, setting: Setting) -> Any:
    """The prediction, with the idle power that its energy at one frame a second implies."""
    found = parapipe("estimate", costs, setting.file, "--rate", 1)
    if "at_rate" in found:
        added_mj = found["at_rate"]["energy_mj"] - found["energy_mj"]
        found["idle_w"] = added_mj / (1000 - 1000 / found["fps"]) if found["fps"] > 1 else 0
    return found


def energy_at(fps: float, found: Any) -> float:
    return float(found["energy_mj"] + found["idle_w"] * (1000 / fps - 1000 / found["fps"]))


def errors_table(start: Path, runs: list[Any], costs: Path) -> str:
    began = time.perf_counter()
    errors = fit(start, runs, costs)["rmspe"]
    seconds = time.perf_counter() - began

    def cells(error: Any) -> list[str]:
        return ["-" if error[k] is None else f"{error[k]:.1%}" for k in ["fitted", "held_out"]]

    rows = [
        [name, e["runs"], f"{e['groups']} {e['held_out_by']}s", *cells(e)]
        for name, e in [("Frames/s", errors["fps"]), ("Power", errors["watts"])]
    ]
    table = markdown(["Figure", "Runs", "Held out by", "Fitted", "Held out"], rows)
    return f"{table}\nThe command took {seconds:.0f} s.\n"


def from_few_runs(start: Path, settings: list[Setting], folder: Path) -> str:
    """The error on all the other settings, after a fit to a few frame rates alone."""
    errors = []
    for seed in range(DRAWS):
        drawn = random.Random(seed).sample(settings, FEW_RUNS)
        runs = [s.runs[0] | {"measured": {"fps": s.runs[0]["measured"]["fps"]}} for s in drawn]
        fit(start, runs, folder / "few.json")
        rest = [setting for setting in settings if setting not in drawn][::4]
        predicted = [estimate(folder / "few.json", setting)["fps"] for setting in rest]
        errors.append(rmspe(predicted, [setting.measured("fps") for setting in rest]))
    return (
        f"From the frame rates of {FEW_RUNS} runs alone, other settings are {median(errors):.1f}% "
        f"off ({min(errors):.1f}% to {max(errors):.1f}% in {DRAWS} draws).\n"
    )


def choices_by_frame_rate(start: Path, settings: list[Setting], costs: Path) -> str:
    """Frame rates are measured, and are predicted without the setting's cut. Energy is modelled."""
    held_out = tables_without(start, settings, [setting.cut for setting in settings])
    unseen_fps = [estimate(table, s)["fps"] for table, s in zip(held_out, settings, strict=True)]
    modelled = [estimate(costs, setting) for setting in settings]

    rows = []
    for limit in LIMITS_FPS:
        energy = [energy_at(limit, found) for found in modelled]
        by_energy = sorted(range(len(settings)), key=energy.__getitem__)
        chosen = next(i for i in by_energy if unseen_fps[i] >= limit)
        best = next(i for i in by_energy if settings[i].measured("fps") >= limit)
        searched = plan(costs, 10, "--min-fps", limit)
        own_mj = searched["energy"]["predicted"]["at_rate"]["energy_mj"]
        rows.append(
            [
                limit,
                settings[chosen],
                f"{settings[chosen].measured('fps'):.2f}",
                f"{energy[chosen] / energy[best] - 1:+.1%}",
                f"{own_mj / energy[best] - 1:+.1%}",
                f"{own_mj / least_energy_at_highest_clocks(costs, limit) - 1:+.1%}",
            ]
        )
    heading = ["Limit, frames/s", "Chosen", "Its measured frames/s", "Its energy over the best"]
    return markdown([*heading, "`plan`'s over the best", "`plan`'s over highest clocks"], rows)


def least_energy_at_highest_clocks(costs: Path, limit_fps: float) -> float:
    table = json.loads(costs.read_text())
    del table["clocks"]
    fixed = costs.with_suffix(".fixed.json")
    fixed.write_text(json.dumps(table))
    found = plan(fixed, 10, "--min-fps", limit_fps)["energy"]
    return float(found["predicted"]["at_rate"]["energy_mj"])


def choices_by_power(start: Path, settings: list[Setting]) -> str:
    """Frame rate and power are both measured, and are predicted without the setting."""
    held_out = tables_without(start, settings, [str(setting) for setting in settings])
    unseen = [estimate(table, s) for table, s in zip(held_out, settings, strict=True)]

    rows = []
    for limit in LIMITS_WITH_POWER_FPS:
        fast_enough = [i for i, found in enumerate(unseen) if found["fps"] >= limit]
        chosen = settings[min(fast_enough, key=lambda i: unseen[i]["energy_mj"] * unseen[i]["fps"])]
        best_w = min(s.measured("watts") for s in settings if s.measured("fps") >= limit)
        excess = chosen.measured("watts") / best_w - 1
        rows.append([limit, chosen, f"{chosen.measured('fps'):.2f}", f"{excess:+.1%}"])
    heading = ["Limit, frames/s", "Chosen", "Its measured frames/s", "Its power over the best"]
    return markdown(heading, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data / "a311d-pipelines"
    start = data / "start.costs.json"
    runs = [json.loads(line) for line in (data / "runs.jsonl").read_text().splitlines()]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        costs = folder / "costs.json"
        settings = settings_of(runs, folder)
        with_power = [setting for setting in settings if "watts" in setting.runs[0]["measured"]]
        print(errors_table(start, runs, costs), flush=True)
        print(from_few_runs(start, settings, folder), flush=True)
        print(choices_by_frame_rate(start, settings, costs), flush=True)
        print(choices_by_power(start, with_power))


if __name__ == "__main__":
    main()
