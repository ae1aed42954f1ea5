"""Redo the evaluation of the Para-Pipe paper: six models, two boards, four modes and six mappers.

Run it as `./dev exec python bench/paper.py -o out/paper`, after `./dev export`. With --data, the
A311D's measured tables are used for the four models that have them; all else is modelled. All its
tables then get the contention that `calibrate` fits to the published pipelines of that board.
"""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.pyplot as plt
from common import MEASURED_MODELS, markdown, parapipe, plan

MODELS = [*MEASURED_MODELS, "petr", "bevformer"]
BOARDS = ["a311d", "a1000"]
# For each way of planning: its mode, its mapper and which end of its front stands for it.
WAYS = {
    "pipe-only": ("pipe-only", "auto", "throughput"),
    "para-only": ("para-only", "auto", "latency"),
    "hybrid-l": ("hybrid-l", "auto", "latency"),
    "hybrid-t": ("hybrid-t", "auto", "throughput"),
    **{
        m: ("para-only", m, "latency")
        for m in ["fine", "coarse", "heft", "cpop", "layer-switched", "duet"]
    },
}
FIGURES = {"latency": "Latency, ms", "fps": "Frames/s", "efficiency": "Frames/J"}
# What the paper reports: a figure of one way against another, on some models.
CLAIMS = [
    ("latency", "pipe-only", "para-only", MODELS, "+113.8%"),
    ("latency", "hybrid-t", "pipe-only", ["inception-v3"], "-33.1%"),
    ("fps", "hybrid-t", "pipe-only", ["inception-v3"], "-7.9%"),
    ("efficiency", "hybrid-t", "pipe-only", MODELS, "+11.0%"),
    ("efficiency", "hybrid-t", "para-only", MODELS, "+23.3%"),
    ("latency", "para-only", "layer-switched", MODELS, "-10.9 to -15.5%"),
    ("latency", "para-only", "heft or cpop", MODELS, "-10.9 to -15.5%"),
    ("fps", "para-only", "layer-switched", MODELS, "+12.5 to +18.8%"),
    ("fps", "para-only", "heft or cpop", MODELS, "+12.5 to +18.8%"),
    ("latency", "fine", "coarse", MODELS, "either, by graph"),
]

Figures = dict[str, float]


@dataclass
class Case:
    board: str
    model: str
    source: str
    ways: dict[str, Figures]


def fitted_contention(args: argparse.Namespace) -> dict[str, Any]:
    """By the name of each of the A311D's processors."""
    data, costs = args.data / "a311d-pipelines", args.output / "alexnet.costs.json"
    parapipe("calibrate", data / "start.costs.json", data / "runs.jsonl", "-o", costs)
    return {p["name"]: p["contention"] for p in json.loads(costs.read_text())["processors"]}


def with_contention(costs: Path, contention: dict[str, Any], path: Path) -> Path:
    table = json.loads(costs.read_text())
    for processor in table["processors"]:
        processor["contention"] = contention[processor["name"]]
    path.write_text(json.dumps(table))
    return path


def evaluate(board: str, model: str, contention: dict[str, Any], args: argparse.Namespace) -> Case:
    own = args.output / f"{model}.{board}.costs.json"
    if args.data and board == "a311d" and model in MEASURED_MODELS:
        source, costs = "measured", args.data / "a311d" / f"{model}.costs.json"
    else:
        source, costs = "modelled", own
        parapipe(
            "profile", args.models / f"{model}.onnx", "--soc", board, "--modelled", "-o", costs
        )
    if contention and board == "a311d":
        costs = with_contention(costs, contention, own)

    ways = {}
    for way, (mode, mapper, end) in WAYS.items():
        found = plan(costs, args.time_limit, "--mode", mode, "--mapper", mapper)[end]["predicted"]
        ways[way] = {
            "latency": found["latency_ms"],
            "fps": found["fps"],
            "efficiency": 1000 / found["energy_mj"],
        }
    ways["heft or cpop"] = min(ways["heft"], ways["cpop"], key=lambda figures: figures["latency"])
    return Case(board, model, source, ways)


def claims_table(cases: list[Case]) -> str:
    groups = list(dict.fromkeys((case.board, case.source) for case in cases))
    rows = []
    for figure, way, other, models, reported in CLAIMS:
        cells = []
        for group in groups:
            chosen = [c for c in cases if (c.board, c.source) == group and c.model in models]
            ratios = [c.ways[way][figure] / c.ways[other][figure] for c in chosen]
            cells.append(f"{100 * (geometric_mean(ratios) - 1):+.1f}%" if ratios else "-")
        scope = "" if models == MODELS else f", {models[0]}"
        rows.append(
            [f"{FIGURES[figure].split(',')[0]}: {way} against {other}{scope}", reported, *cells]
        )
    return markdown(["", "Paper", *(f"{board}, {source} costs" for board, source in groups)], rows)


def figures_table(cases: list[Case], figure: str) -> str:
    rows = [
        [c.board, c.model, c.source, *(f"{c.ways[w][figure]:.4g}" for w in WAYS)] for c in cases
    ]
    return markdown(["Board", "Model", "Costs", *WAYS], rows)


def draw(cases: list[Case], figure: str, path: Path) -> None:
    """Bars relative to para-only, with a line where the paper would put pipe-only or hybrid-t."""
    paper = {
        "latency": ("pipe-only", 2.138),
        "fps": ("the baselines", 1 / 1.1565),
        "efficiency": ("hybrid-t", 1.233),
    }
    page, axes = plt.subplots(len(BOARDS), figsize=(12, 7), layout="constrained")
    for board, chart in zip(BOARDS, axes, strict=True):
        own = [case for case in cases if case.board == board]
        for i, way in enumerate(WAYS):
            heights = [case.ways[way][figure] / case.ways["para-only"][figure] for case in own]
            chart.bar([x + i / 12 for x in range(len(own))], heights, 1 / 12, label=way)
        way, level = paper[figure]
        chart.axhline(level, color="black", linestyle="--", label=f"paper: {way}")
        chart.set_xticks(
            [x + 0.375 for x in range(len(own))], [f"{c.model}\n{c.source} costs" for c in own]
        )
        chart.set(title=board, ylabel=f"{FIGURES[figure].split(',')[0]}, relative to para-only")
    page.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    page.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder")
    parser.add_argument("--data", type=Path, help="a folder that holds a311d/ and a311d-pipelines/")
    parser.add_argument("--models", type=Path, default=Path("models"), help="from ./dev export")
    parser.add_argument("--time-limit", type=float, default=5, help="seconds for each search")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    contention = fitted_contention(args) if args.data else {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [
            pool.submit(evaluate, board, model, contention, args)
            for board in BOARDS
            for model in MODELS
        ]
        cases = [job.result() for job in jobs]

    text = "# The paper's evaluation, redone\n\nOur figures are all predicted by the simulator.\n\n"
    text += claims_table(cases)
    for figure, title in FIGURES.items():
        draw(cases, figure, args.output / f"{figure}.png")
        text += f"\n## {title}\n\n{figures_table(cases, figure)}\n![{title}]({figure}.png)\n"
    (args.output / "README.md").write_text(text)
    print(text)


if __name__ == "__main__":
    main()
