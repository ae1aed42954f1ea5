"""Whether this build's latency is any worse than another's, such as the last release's.

Run it as `./dev exec python bench/two_builds.py OTHER MODEL...`, with nothing else going. OTHER is
the other build's `parapipe` command. Each build tunes each model, and they then take turns to run
their plans. This build also runs the other's plan, which compares the two runtimes alone.
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from speed import slow_core


def run(program: str, *args: object) -> Any:
    command = [program, *map(str, args), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def speed_up(theirs_ms: list[float], ours_ms: list[float]) -> str:
    """The median of the rounds' ratios, with its quartiles."""
    ratios = [theirs / ours for theirs, ours in zip(theirs_ms, ours_ms, strict=True)]
    low, middle, high = quantiles(ratios, n=4)
    return f"{middle:.2f}x ({low:.2f} to {high:.2f})"


def compare(model: Path, folder: Path, args: argparse.Namespace) -> list[str]:
    tune = ["tune", model, "--time-limit", args.time_limit, "-o"]
    theirs = run(args.other, *tune, folder / "theirs")["latency"]
    ours = run("parapipe", *tune, folder / "ours")["latency"]

    sides = [(args.other, theirs), ("parapipe", ours), ("parapipe", theirs)]
    times_ms: list[list[float]] = [[] for _ in sides]
    for round_number in range(args.rounds):
        for offset in range(len(sides)):
            side = (round_number + offset) % len(sides)
            program, plan = sides[side]
            result = run(program, "bench", model, "--plan", plan["file"], "--frames", 10)
            times_ms[side].append(result["p50_ms"])

    return [
        model.stem,
        f"{median(times_ms[0]):.1f} ({theirs['name']})",
        f"{median(times_ms[1]):.1f} ({ours['name']})",
        speed_up(times_ms[0], times_ms[1]),
        speed_up(times_ms[0], times_ms[2]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--unequal", action="store_true", help="beside the slow-core stand-in")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--time-limit", type=float, default=30, help="for tune, in seconds")
    args = parser.parse_args()

    print("| Model | Other, ms | This, ms | Speed, own plans | Speed, the same plan |")
    print("|---" * 5 + "|")
    with slow_core() if args.unequal else nullcontext():
        for model in args.models:
            with tempfile.TemporaryDirectory() as folder:
                print(f"| {' | '.join(compare(model, Path(folder), args))} |", flush=True)


if __name__ == "__main__":
    main()
