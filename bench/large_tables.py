"""How the commands that read a cost table scale with the size and the shape of its graph.

Run it as `./dev exec python bench/large_tables.py`. The tables are made up. For each shape and size
it prints the CPU seconds and the peak memory of `plan`, `estimate` and `inspect`, as measured.
"""

import argparse
import itertools
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from command_cost import cost_of
from common import markdown

Edges = list[tuple[int, int]]


def side_by_side(size: int) -> Edges:
    return [edge for op in range(1, size - 1) for edge in [(0, op), (op, size - 1)]]


def chain(size: int) -> Edges:
    return [(op - 1, op) for op in range(1, size)]


def ladder(size: int) -> Edges:
    """Two chains, with a rung from each operator of the first to its twin in the second."""
    rails = [(op - 2, op) for op in range(2, size)]
    return rails + [(op - 1, op) for op in range(1, size, 2)]


def diamonds(size: int) -> Edges:
    corners = [(0, 1), (0, 2), (1, 3), (2, 3)]
    return [(top + a, top + b) for top in range(0, size - 3, 3) for a, b in corners]


def layers(size: int) -> Edges:
    """Square, and each operator reads two of the layer before at random."""
    width = round(size**0.5)
    draw = random.Random(0)
    return [
        ((op // width - 1) * width + source, op)
        for op in range(width, size)
        for source in draw.sample(range(width), 2)
    ]


def hub(size: int) -> Edges:
    """Half of the operators are sources that feed one, and the others are sinks that read it."""
    middle = size // 2
    return [(op, middle) for op in range(middle)] + [(middle, op) for op in range(middle + 1, size)]


def comb(size: int) -> Edges:
    """A chain, all of whose operators also read the first and feed the last."""
    return sorted({*chain(size), *side_by_side(size)})


def apart(_size: int) -> Edges:
    return []


SHAPES: dict[str, Callable[[int], Edges]] = {
    shape.__name__: shape
    for shape in [side_by_side, chain, ladder, diamonds, layers, hub, comb, apart]
}


def processors(count: int) -> list[dict[str, Any]]:
    """Cores, a team of them all, and a GPU."""
    cores = [f"cpu{n}" for n in range(count - 2)]
    return [
        *({"name": core, "task_ms": 0.01, "copy_ms_per_mb": 0.1} for core in cores),
        {"name": "team", "units": cores, "task_ms": 0.02},
        {"name": "gpu", "task_ms": 0.05, "round_trip_ms_per_mb": 0.2, "takes_parts": False},
    ]


def table(shape: str, size: int, processor_count: int, is_rich: bool) -> dict[str, Any]:
    """A rich table also has energies, and its operators divide by rows."""
    draw = random.Random(0)
    listed = processors(processor_count)
    operators: list[dict[str, Any]] = []
    for op in range(size):
        times = {p["name"]: round(draw.uniform(0.1, 1), 3) for p in listed}
        operators.append({"name": f"op{op}", "ms": times})
        if is_rich:
            operators[-1]["mj"] = {name: round(draw.uniform(0.1, 3), 3) for name in times}
            operators[-1]["divides"] = [{"by": "rows", "axis": 2, "size": 64, "reads": {}}]

    edges = SHAPES[shape](size)
    for source, reader in edges if is_rich else []:
        operators[reader]["divides"][0]["reads"][f"op{source}"] = {"axis": 2, "size": 64}
    return {
        "format": "parapipe-costs",
        "version": 1,
        "idle_w": 1,
        "copies_per_task": True,
        "processors": listed,
        "links": [{"from": "*", "to": "*", "fixed_ms": 0.02, "ms_per_mb": 0.1}],
        "operators": operators,
        "edges": [{"from": f"op{a}", "to": f"op{b}", "bytes": 50_000} for a, b in edges],
    }


def cell_for(*args: object) -> str:
    cost = cost_of("parapipe", *args)
    return f"{cost.cpu_seconds:.2f} s, {cost.peak_mb:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[2800, 28_000])
    parser.add_argument("--processors", type=int, default=4)
    parser.add_argument("--rich", action="store_true", help="add energies and divisions")
    parser.add_argument("--time-limit", type=float, default=2)
    parser.add_argument("--mode", default="auto")
    parser.add_argument("--mapper", default="auto")
    args = parser.parse_args()

    flags = ["--time-limit", args.time_limit, "--mode", args.mode, "--mapper", args.mapper]
    rows = []
    for shape, size in itertools.product(args.shapes, args.sizes):
        with tempfile.TemporaryDirectory() as folder:
            costs, out = Path(folder, "costs.json"), Path(folder, "out")
            costs.write_text(json.dumps(table(shape, size, args.processors, args.rich)))
            planning = cell_for("plan", costs, "-o", out, *flags)
            estimating = cell_for("estimate", costs, out / "throughput.json")
            rows.append([shape, f"{size:,}", planning, estimating, cell_for("inspect", costs)])
    print(markdown(["Shape", "Operators", "`plan`", "`estimate`", "`inspect`"], rows))


if __name__ == "__main__":
    main()
