"""Run several models at their rates, as a deployment and in ONNX Runtime's usual arrangements.

Run it as `./dev exec python bench/workloads.py DEVICE.py`, after `./dev export`. DEVICE.py is as
for accelerators.py. Every side is fed from Python.
"""

import argparse
import json
import math
import runpy
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import onnx
import parapipe
from arrangements import (
    Arrangement,
    Caller,
    Stream,
    a_processor_each,
    onnx_runtime_arrangements,
    run_at_rates,
    stream_of,
    with_constants_folded,
)
from common import markdown
from common import parapipe as command

# Each stream is a model, its period and its deadline, as multiples of its own time on one core.
Mix = list[tuple[str, float, float]]
PAIRS: list[Mix] = [
    [(small, 6, 3), (large, 1.1, 0.9)]
    for small, large in [
        ("mobilenet-v3", "resnet-50"),
        ("mobilenet-v3", "inception-v3"),
        ("googlenet", "inception-v4"),
    ]
]
MIXES: list[Mix] = [
    [("mobilenet-v3", 6, 3), ("resnet-50", 1.5, 1.5)],
    [("yolo", 3, 2), ("yolo", 3, 2), ("mobilenet-v3", 4, 3)],
    [("resnet-18", 4, 3), ("googlenet", 4, 3), ("mobilenet-v3", 5, 4), ("resnet-50", 4, 3)],
]
EIGHT_STREAMS: list[dict[str, Any]] = [
    {"name": "yolo", "fps": 30, "deadline_ms": 33},
    {"name": "mobilenet-v3", "follows": "yolo", "per_result": 3.5, "deadline_ms": 15},
    {"name": "inception-v3", "fps": 25, "deadline_ms": 60},
    {"name": "resnet-50", "fps": 60, "deadline_ms": 30},
    {"name": "googlenet", "fps": 60, "deadline_ms": 10},
    {"name": "vit-tiny", "fps": 20, "deadline_ms": 50},
    {"name": "petr-small", "fps": 5, "deadline_ms": 200},
    {"name": "resnet-18", "fps": 100},
]
ON_TIME = 0.95
BISECTIONS = 6
# The scales between which it bisects.
ON_CORES = (0.5, 4.0)
ON_THE_BOARD = (1.0, 16.0)

# Gives the arrangement for some streams, or None if it has none for their rates.
Way = Callable[[Sequence[Stream]], AbstractContextManager[Arrangement | None]]


def save_workload(path: Path, streams: list[dict[str, Any]]) -> Path:
    path.write_text(json.dumps({"format": "parapipe-workload", "version": 1, "streams": streams}))
    return path


def frames_within_deadline(stream: Stream) -> int:
    """How many frames a deployment may need at once, since each is handed in when it is due."""
    return math.ceil(stream.deadline_ms / stream.period_ms)


class Deployments:
    """Tunes the streams once, and plans them again from those costs for any other rates."""

    def __init__(self, streams: Sequence[Stream], folder: Path, devices: Sequence[Any]) -> None:
        self._tuned_streams, self._folder, self._devices = streams, folder, devices
        folder.mkdir(parents=True)
        seconds = (45 if devices else 30) * len({stream.model for stream in streams})
        parapipe.tune(
            self._workload(streams), folder / "tuned", time_limit=seconds, devices=devices
        )

    def _workload(self, streams: Sequence[Stream]) -> Path:
        models = [stream.model for stream in streams]
        entries = [
            {
                "name": str(number),
                "model": str(stream.model.resolve()),
                "costs": f"tuned/streams/costs-{models.index(stream.model) + 1:02}.json",
                "fps": 1000 / stream.period_ms,
                "deadline_ms": stream.deadline_ms,
            }
            for number, stream in enumerate(streams)
        ]
        return save_workload(self._folder / "workload.json", entries)

    @contextmanager
    def __call__(self, streams: Sequence[Stream]) -> Iterator[Arrangement | None]:
        is_tuned = streams is self._tuned_streams
        output = self._folder / ("tuned" if is_tuned else "planned")
        try:
            if not is_tuned:
                parapipe.plan(self._workload(streams), output)
        except parapipe.RunError:
            yield None
            return
        with parapipe.Deployment(output, devices=self._devices) as chip:
            runners = zip(chip.values(), streams, strict=True)
            yield [
                Caller(partial(runner.run, stream.frame), threads=frames_within_deadline(stream))
                for runner, stream in runners
            ]


def fixed(arrangement: Arrangement) -> Way:
    return lambda _streams: nullcontext(arrangement)


def streams_of(mix: Mix, args: argparse.Namespace) -> list[Stream]:
    return [stream_of(args.folder / f"{name}.onnx", *times) for name, *times in mix]


def name_of(mix: Mix) -> str:
    return ", ".join(name for name, _, _ in mix)


def pair_row(mix: Mix, folder: Path, args: argparse.Namespace) -> list[str]:
    """The share of each stream's frames that are on time, for each side."""
    streams = streams_of(mix, args)
    try:
        deployments = Deployments(streams, folder, [])
    except parapipe.RunError as error:
        return [name_of(mix), str(error), *["-"] * 4]

    with deployments(streams) as ours:
        assert ours is not None
        sides = [ours, *onnx_runtime_arrangements(streams).values()]
        turns = [
            [run_at_rates(streams, side, args.seconds, seed) for side in sides]
            for seed in range(args.rounds)
        ]

    def share(side: int, stream: int) -> str:
        return f"{mean(verdict for turn in turns for verdict in turn[side][stream]):.1%}"

    return [name_of(mix), *(f"{share(side, 0)} / {share(side, 1)}" for side in range(len(sides)))]


def keeps_up(way: Way, streams: Sequence[Stream], seconds: float) -> bool:
    """Whether every stream is on time often enough, in two turns of three."""
    with way(streams) as arrangement:
        verdicts: list[bool] = []
        while arrangement and max(verdicts.count(True), verdicts.count(False)) < 2:
            frames = run_at_rates(streams, arrangement, seconds, seed=len(verdicts))
            verdicts.append(min(mean(own) for own in frames) >= ON_TIME)
    return verdicts.count(True) == 2


def highest_scales(
    ways: dict[str, Way], streams: Sequence[Stream], span: tuple[float, float], seconds: float
) -> dict[str, float]:
    """Bisects for all sides in turn. A side that never keeps up gets 0."""
    bounds = dict.fromkeys(ways, span)
    for _ in range(BISECTIONS):
        for name, (low, high) in bounds.items():
            scale = math.sqrt(low * high)
            fits = keeps_up(ways[name], [stream.faster(scale) for stream in streams], seconds)
            bounds[name] = (scale, high) if fits else (low, scale)
            print(f"{name} at {scale:.2f}: {'keeps up' if fits else 'is late'}", file=sys.stderr)
    return {name: 0 if low == span[0] else low for name, (low, _) in bounds.items()}


def scale_row(mix: Mix, scales: dict[str, float]) -> list[str]:
    ours, *theirs = scales.values()
    ratio = f"{ours / max(theirs):.2f}x" if max(theirs) else "-"
    return [
        name_of(mix),
        *(f"{scale:.2f}" if scale else "none" for scale in scales.values()),
        ratio,
    ]


def mix_row(mix: Mix, folder: Path, args: argparse.Namespace) -> list[str]:
    streams = streams_of(mix, args)
    ways: dict[str, Way] = {"parapipe": Deployments(streams, folder, [])}
    ways |= {name: fixed(side) for name, side in onnx_runtime_arrangements(streams).items()}
    return scale_row(mix, highest_scales(ways, streams, ON_CORES, args.seconds))


def board_row(mix: Mix, folder: Path, args: argparse.Namespace) -> list[str]:
    """The GPU and the NPU are 2 and 4 times as fast as a core is on the mix's longest model."""
    streams = streams_of(mix, args)
    simulator = runpy.run_path(str(args.device))
    longest = max(streams, key=lambda stream: stream.core_ms)
    flops = simulator["flops_by_node"](onnx.load_from_string(with_constants_folded(longest.model)))
    gflops = sum(flops) / longest.core_ms / 1e6
    timed = simulator["TimedDevice"]
    devices = [timed("gpu", "gpu", 2 * gflops), timed("npu", "npu", 4 * gflops)]

    ways: dict[str, Way] = {
        "parapipe": Deployments(streams, folder, devices),
        "a processor each": fixed(a_processor_each(streams, devices)),
    }
    return scale_row(mix, highest_scales(ways, streams, ON_THE_BOARD, args.seconds))


def planning_text(folder: Path, args: argparse.Namespace) -> str:
    folder.mkdir(parents=True)
    streams = [stream | {"costs": f"{stream['name']}.json"} for stream in EIGHT_STREAMS]
    for stream in streams:
        model = args.folder / f"{stream['name']}.onnx"
        command("profile", model, "--modelled", "--soc", "rk3588", "-o", folder / stream["costs"])

    began = time.perf_counter()
    found = parapipe.plan(save_workload(folder / "workload.json", streams), folder / "planned")
    return (
        f"Eight streams on the modelled RK3588 took {time.perf_counter() - began:.1f} s to plan, "
        f"for {found['predicted']['power_w']:.2f} W.\n"
    )


def main() -> None:
    parts = ["pairs", "mixes", "board", "planning"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", type=Path, help="the file that defines TimedDevice")
    parser.add_argument("--folder", type=Path, default=Path("models"), help="from ./dev export")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=float, default=2, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5, help="for the pairs")
    parser.add_argument("-o", "--output", type=Path, help="keep the plans in this new folder")
    args = parser.parse_args()

    theirs = ["defaults", "no spinning", "a core each", "a thread a frame"]
    tables = {
        "pairs": (["Frames on time", "parapipe", *theirs], pair_row, PAIRS),
        "mixes": (["Highest scale", "parapipe", *theirs, "Over the best"], mix_row, MIXES),
        "board": (["Simulated board", "parapipe", "a processor each", "Gain"], board_row, MIXES),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.output or Path(scratch)
        for part in args.parts:
            if part == "planning":
                print(planning_text(folder / part, args), flush=True)
                continue
            heading, row_of, mixes = tables[part]
            rows = [row_of(mix, folder / f"{part}-{i}", args) for i, mix in enumerate(mixes)]
            print(markdown(heading, rows), flush=True)


if __name__ == "__main__":
    main()
