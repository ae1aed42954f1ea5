"""The planner's quality and time, against outside results.

Run it as `./dev exec python bench/planner.py DATA`, where DATA holds optimal-schedules/ and a311d/.
docs/planner.md says where those come from.
"""

import argparse
import csv
import itertools
import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from command_cost import cost_of
from common import MEASURED_MODELS, markdown, parapipe, plan, rmspe

# By annealing and other searches outside parapipe: the least latency, the highest frame rate, and
# the frame rate and latency of a two-stage hybrid.
BEST_KNOWN = {
    "googlenet": (63.2, 25.3, 23.2, 87),
    "inception-v3": (194.9, 7.32, 6.9, 290),
    "inception-v4": (390.3, 3.39, 3.3, 606),
    "inception-resnet-v2": (600.5, 2.93, 2.5, 795),
}


def repeatable_plan(costs: Path, seconds: float, *flags: object) -> Any:
    """As plan(), with a warning if the machine was too slow to give the usual figures."""
    result = plan(costs, seconds, *flags)
    if any("cut the search short" in note for note in result["notes"]):
        print(f"{costs.name}: the time limit cut the search short", file=sys.stderr)
    return result


def optimal_schedules(args: argparse.Namespace) -> str:
    folder = args.data / "optimal-schedules"
    graphs = list(csv.DictReader((folder / "optimal.csv").read_text().splitlines()))
    rows = []
    for mapper in ["auto", "heft"]:
        gaps = []
        for graph in graphs:
            flags = ["--mode", "para-only", "--mapper", mapper]
            result = repeatable_plan(folder / graph["file"], 5, *flags)
            optimum = float(graph["optimal_latency_ms"])
            if result["bounds"]["latency_ms"] > optimum * (1 + 1e-6):
                raise SystemExit(f"{graph['file']}: the bound is above the published optimum")
            gaps.append(result["latency"]["predicted"]["latency_ms"] / optimum - 1)
        reached = sum(gap < 1e-6 for gap in gaps)
        rows.append([mapper, f"{reached} of {len(gaps)}", f"{100 * mean(gaps):.2f}%"])
    return markdown(["Mapper", "Optimum reached", "Mean gap"], rows)


def a311d(args: argparse.Namespace) -> str:
    rows = []
    for model, (latency, fps, hybrid_fps, hybrid_latency) in BEST_KNOWN.items():
        costs = args.data / "a311d" / f"{model}.costs.json"
        free = repeatable_plan(costs, 28)
        limited = repeatable_plan(costs, 28, "--min-fps", hybrid_fps)
        rows.append(
            [
                model,
                f"{free['latency']['predicted']['latency_ms']:.2f} ({latency})",
                f"{free['throughput']['predicted']['fps']:.3f} ({fps})",
                f"{1000 / free['bounds']['period_ms']:.2f}",
                f"{limited['latency']['predicted']['latency_ms']:.1f} ({hybrid_latency})",
                f"{max(free['seconds'], limited['seconds']):.1f}",
            ]
        )
    heading = [
        "Model",
        "Latency, ms",
        "Frames/s",
        "Bound, frames/s",
        "Latency at the hybrid's frame rate, ms",
        "Seconds",
    ]
    return markdown(heading, rows)


def estimates(args: argparse.Namespace) -> str:
    """The energy factor for a model is fitted on the runs of the other three."""
    folder = args.data / "a311d"
    runs = list(csv.DictReader((folder / "measured-mappings.csv").read_text().splitlines()))
    predicted = []
    with tempfile.TemporaryDirectory() as scratch:
        for run in runs:
            processors = [{"B": "big", "G": "gpu"}[c] for c in run["blocks"][0] + run["blocks"]]
            blocks = ["input", *(f"block{i}" for i in range(len(run["blocks"])))]
            tasks = [
                {"processor": p, "operators": [b]} for p, b in zip(processors, blocks, strict=True)
            ]
            lanes = [{"frames_in_flight": 1, "stages": [{"tasks": tasks}]}]
            file = Path(scratch) / "plan.json"
            file.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": lanes}))
            predicted.append(
                parapipe("estimate", folder / f"{run['model']}.blocks.costs.json", file)
            )

    def column(rows: list[Any], key: str) -> list[float]:
        return [float(row[key]) for row in rows]

    energies, measured = column(predicted, "energy_mj"), column(runs, "energy_mj")
    factors = {
        model: mean(
            m / e for m, e, r in zip(measured, energies, runs, strict=True) if r["model"] != model
        )
        for model in MEASURED_MODELS
    }
    scaled = [energy * factors[run["model"]] for energy, run in zip(energies, runs, strict=True)]
    errors = {
        "Latency": rmspe(column(predicted, "latency_ms"), column(runs, "latency_ms")),
        "Energy": rmspe(energies, measured),
        f"Energy times about {mean(factors.values()):.2f}, fitted on the other models": rmspe(
            scaled, measured
        ),
    }
    return markdown(
        [f"Over {len(runs)} runs", "RMSPE"], [[k, f"{v:.1f}%"] for k, v in errors.items()]
    )


def large_table(rk3588: Any, size: int) -> Any:
    """Modules of up to six branches, whose operators take their costs from a real table."""
    seeded = random.Random(0)
    edges: list[tuple[int, int]] = []
    last, count = 0, 1
    while count < size:
        ends = []
        for _ in range(seeded.randint(1, 6)):
            chain = [last, *range(count, count + seeded.randint(1, 8))]
            edges += itertools.pairwise(chain)
            ends.append(chain[-1])
            count = chain[-1] + 1
        edges += [(end, count) for end in ends]
        last, count = count, count + 1
    return rk3588 | {
        "operators": [seeded.choice(rk3588["operators"]) | {"name": str(i)} for i in range(count)],
        "edges": [
            {"from": str(a), "to": str(b), "bytes": seeded.randrange(10**6)} for a, b in edges
        ],
    }


def scale(args: argparse.Namespace) -> str:
    rows = []
    peak_mb = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        petr, large = Path(scratch) / "petr.json", Path(scratch) / "large.json"
        parapipe("profile", args.models / "petr.onnx", "--soc", "a311d", "--modelled", "-o", petr)
        parapipe(
            "profile", args.models / "googlenet.onnx", "--soc", "rk3588", "--modelled", "-o", large
        )
        large.write_text(json.dumps(large_table(json.loads(large.read_text()), 5000)))
        for name, costs, mapper in [
            ("PETR, A311D", petr, "fine"),
            ("Made up, RK3588", large, "auto"),
        ]:
            sizes = [len(s["operators"]) for s in parapipe("inspect", costs)["subgraphs"]]
            for seconds in [1, 5, 25]:
                flags = ["--time-limit", seconds, "--mapper", mapper, "--json"]
                cost = cost_of("parapipe", "plan", costs, "-o", Path(scratch) / "plans", *flags)
                peak_mb = max(peak_mb, cost.peak_mb)
                result = json.loads(cost.stdout)
                gaps = result["latency"]["gap"]["latency"], result["throughput"]["gap"]["period"]
                rows.append(
                    [
                        name,
                        f"{sum(sizes)} ({max(sizes)})",
                        mapper,
                        seconds,
                        f"{cost.seconds:.2f}",
                        *(f"{100 * gap:.0f}%" for gap in gaps),
                    ]
                )
    heading = [
        "Table",
        "Operators (largest subgraph)",
        "Mapper",
        "Limit, s",
        "Took, s",
        "Latency gap",
        "Period gap",
    ]
    return f"{markdown(heading, rows)}\nNo search took over {peak_mb:.0f} MB.\n"


def main() -> None:
    parts = {part.__name__: part for part in [optimal_schedules, a311d, estimates, scale]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, default=Path("models"), help="from ./dev export")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    args = parser.parse_args()
    for name in args.only:
        print(parts[name](args), flush=True)


if __name__ == "__main__":
    main()
