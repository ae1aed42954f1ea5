"""Tune each model, then time its plans in turn with ONNX Runtime, OpenVINO, ncnn and MNN.

Run it as `./dev exec-peers python bench/speed.py models/*.onnx`, with nothing else going. It prints
every table of docs/performance.md's first section, which also describes the protocol. Unequal cores
are a stand-in (slow_core.cpp), which needs the right to use SCHED_FIFO.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnxruntime as ort
import parapipe
import peers
from common import markdown, save_uncut_plan
from common import parapipe as command
from quantise import quantised
from turns import (
    CPUS,
    CannotRun,
    Process,
    Ratio,
    Side,
    Turn,
    latency_turn,
    stream_seconds,
    take_turns,
    together,
)

# The rounds that choose each peer's setting. Their times are not used again.
SCREENING_ROUNDS = 3
# A model of more operators than this takes seconds to compile, and gets twice the time to tune.
MANY_OPERATORS = 1000


@dataclass(frozen=True)
class Case:
    title: str
    precision: str
    peers: tuple[str, ...]
    has_slow_core: bool = False


CASES = {
    "equal": Case("Float32, equal cores", "float32", tuple(peers.LOADERS)),
    "unequal": Case("Float32, unequal cores", "float32", tuple(peers.LOADERS), has_slow_core=True),
    "int8": Case("Int8, equal cores", "int8", ("ONNX Runtime", "OpenVINO")),
    "half": Case("Half precision, equal cores", "half", ("OpenVINO", "ncnn")),
}

# Each is tuned anew, with these flags and this value of PARAPIPE_WITHOUT.
ABLATIONS = {
    "other engines": (["--exclude", "ncnn", "--exclude", "openvino"], ""),
    "splits": ([], "splits"),
    "branches": ([], "branches"),
    "the ILP": ([], "ilp"),
}


@dataclass
class Result:
    model: str
    limit_ms: float
    peer_ms: dict[str, float]
    ours_ms: float
    to_best_peer: Ratio
    to_uncut_team: Ratio
    frame_rate: Ratio
    # The speed of the plan that is tuned without each part, as a fraction of the whole one's.
    without: dict[str, Ratio] = field(default_factory=dict)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def slow_core() -> Iterator[None]:
    a_day_s = "86400"
    with subprocess.Popen(["slow_core", str(CPUS[-1]), a_day_s], stdout=subprocess.PIPE) as process:
        if process.stdout is None or not process.stdout.readline():
            sys.exit("the slow-core stand-in cannot start; leave 'unequal' out of --cases")
        try:
            yield
            if process.poll() is not None:
                sys.exit("the slow-core stand-in ended early, so these figures are void")
        finally:
            process.terminate()


def random_frame(model: Path, seed: int) -> peers.Frame:
    random = np.random.default_rng(seed)
    inputs = ort.InferenceSession(model).get_inputs()
    return {i.name: random.standard_normal(i.shape, np.float32) for i in inputs}


def tune(model: Path, plans: Path, seconds: float, flags: list[str], without: str = "") -> Path:
    arguments = ["parapipe", "tune", str(model), "-o", str(plans), "--time-limit", str(seconds)]
    environment = os.environ | {"PARAPIPE_WITHOUT": without}
    subprocess.run([*arguments, *flags], stdout=sys.stderr, env=environment, check=True)
    return plans


def save_uncut_team(operators: list[str], folder: Path) -> Path:
    """The uncut model in four chunks for each core, as ONNX Runtime runs it on a hybrid CPU.

    ONNX Runtime does not see the slow-core stand-in as one, so its own settings would flatter us.
    """
    team = f"cpu{','.join(map(str, CPUS))}/{4 * len(CPUS)}"
    return save_uncut_plan(folder / "uncut-team.json", team, operators)


def streamed_ms(runner: parapipe.Runner, frame: peers.Frame, frame_ms: float) -> float:
    """Results leave in order, so in bursts: the rate is taken from the first to the last burst."""
    until = time.perf_counter() + stream_seconds(frame_ms) + 2 * frame_ms / 1000
    frames = itertools.takewhile(lambda _: time.perf_counter() < until, itertools.repeat(frame))
    stamps = np.array([time.perf_counter() for _ in runner.map(frames)])
    full = stamps[stamps < until]
    bursts = np.flatnonzero(np.diff(full) > frame_ms / 20_000)
    return float(1000 * np.polyfit(bursts, full[bursts], 1)[0])


def our_settings(job: peers.Job, plans: dict[str, Path], frame_ms: float) -> dict[str, Turn]:
    turns: dict[str, Turn] = {}
    for name, plan in plans.items():
        runner = parapipe.Runner(job.model, plan)
        job.check(next(iter(runner.run(job.frame).values())))
        if name == "throughput":
            turns[name] = partial(streamed_ms, runner, job.frame, frame_ms)
        else:
            turns[name] = latency_turn(partial(runner.run, job.frame))
    return turns


class Comparison:
    """One model in one case. Its processes end with `stack`."""

    def __init__(self, job: peers.Job, stack: ExitStack) -> None:
        self.job, self.stack = job, stack
        # By peer: its quickest setting, and its time on each core alone.
        self.best: dict[str, Side] = {}
        self.alone: dict[str, list[Side]] = {}

    def start(self, settings: "partial[dict[str, Turn]]") -> Process:
        process = Process(settings)
        self.stack.callback(process.close)
        return process

    def screen(self, peer: str) -> None:
        try:
            process = self.start(partial(peers.latency_settings, peer, self.job))
        except CannotRun as problem:
            say(f"  {peer} is left out: {problem}")
            return
        sides = {
            name: Side(f"{peer}, {name}", partial(process.turn, name)) for name in process.names
        }
        take_turns(list(sides.values()), SCREENING_ROUNDS)
        self.best[peer] = min(sides.values(), key=lambda side: side.ms)
        self.alone[peer] = [sides[name] for name in peers.ALONE]

    def replicas(self, frame_ms: float) -> list[Side]:
        """Those of the two peers that are quickest on one core, which is compared in turn first."""
        first_core = [sides[0] for sides in self.alone.values()]
        take_turns(first_core, SCREENING_ROUNDS)
        sides = []
        for peer in sorted(self.alone, key=lambda name: self.alone[name][0].ms)[:2]:
            settings = partial(peers.replica_settings, peer, self.job, frame_ms=frame_ms)
            processes = [self.start(partial(settings, cpu=cpu)) for cpu in CPUS]
            sides.append(Side(f"{peer}, a replica a core", partial(together, processes, "stream")))
        return sides

    def run(self, case: Case, plans: dict[str, Path], rounds: int) -> Result:
        for peer in case.peers:
            self.screen(peer)
        frame_ms = min(max(side.ms for side in sides) for sides in self.alone.values())
        replicas = self.replicas(frame_ms)
        process = self.start(partial(our_settings, self.job, plans, frame_ms))
        ours = {name: Side(f"parapipe, {name}", partial(process.turn, name)) for name in plans}

        sides = [*self.best.values(), *replicas, *ours.values()]
        take_turns(sides, rounds)
        for side in sides:
            say(f"  {side.name}: {side.ms:.2f} ms a frame")

        best_peer = min(self.best.values(), key=lambda side: side.ms)
        best_replicas = min(replicas, key=lambda side: side.ms)
        latency = ours["latency"]
        return Result(
            model=self.job.model.stem.removesuffix("-int8"),
            limit_ms=best_replicas.ms,
            peer_ms={peer: side.ms for peer, side in self.best.items()},
            ours_ms=latency.ms,
            to_best_peer=Ratio.of(best_peer, latency),
            to_uncut_team=Ratio.of(ours["uncut team"], latency),
            frame_rate=Ratio.of(best_replicas, ours["throughput"]),
            without={part: Ratio.of(latency, ours[part]) for part in ABLATIONS if part in ours},
        )


def measure(model: Path, name: str, folder: Path, args: argparse.Namespace) -> Result:
    case = CASES[name]
    is_ablated = name == "equal" and model.stem in args.ablate
    converted = folder / model.stem
    folder = converted / name
    folder.mkdir(parents=True, exist_ok=True)
    if case.precision == "int8":
        model = quantised(model, [random_frame(model, seed) for seed in range(4)], folder)
    frame = random_frame(model, seed=0)
    expected = ort.InferenceSession(model).run(None, frame)[0]
    operators = [operator["name"] for operator in command("inspect", model)["operators"]]
    seconds = args.time_limit * (2 if len(operators) > MANY_OPERATORS else 1)

    with ExitStack() as stack:
        if case.has_slow_core:
            stack.enter_context(slow_core())
        flags = ["--precision", "half"] if case.precision == "half" else []
        tuned = tune(model, folder / "plans", seconds, flags)
        plans = {end: tuned / f"{end}.json" for end in ["latency", "throughput"]}
        plans["uncut team"] = save_uncut_team(operators, folder)
        for part, (flags, without) in ABLATIONS.items() if is_ablated else []:
            plans[part] = tune(model, folder / part, seconds, flags, without) / "latency.json"

        job = peers.Job(model, case.precision, frame, expected, converted)
        return Comparison(job, stack).run(case, plans, args.rounds)


def mean_of(ratios: list[Ratio]) -> str:
    return f"**{geometric_mean(ratio.middle for ratio in ratios):.2f}x**"


def case_table(case: Case, results: list[Result]) -> str:
    def ms(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    ratios = [[r.to_best_peer, r.to_uncut_team, r.frame_rate] for r in results]
    rows = [
        [
            r.model,
            *map(ms, [r.limit_ms, *map(r.peer_ms.get, case.peers), r.ours_ms]),
            *map(str, own),
        ]
        for r, own in zip(results, ratios, strict=True)
    ]
    means = [mean_of(list(column)) for column in zip(*ratios, strict=True)]
    rows.append(["Geometric mean", *[""] * (len(case.peers) + 2), *means])
    heading = ["Model", "Limit", *case.peers, "parapipe"]
    return markdown([*heading, "To the best peer", "To the uncut team", "Frame rate"], rows)


def ablation_table(results: list[Result]) -> str:
    rows = [[r.model, *(str(r.without[part]) for part in ABLATIONS)] for r in results]
    rows.append(["Geometric mean", *(mean_of([r.without[p] for r in results]) for p in ABLATIONS)])
    return markdown(["Model", *(f"Without {part}" for part in ABLATIONS)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="with fixed-size float32 inputs")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--ablate", nargs="*", default=[], help="names of some of the models")
    parser.add_argument("--quantise", nargs="+", help="the same, if int8 is not for all")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--time-limit", type=float, default=90, help="for tune, in seconds")
    parser.add_argument("--keep", type=Path, help="a folder for the plans")
    args = parser.parse_args()
    if len(CPUS) < 2:
        parser.error("this needs two cores or more")

    machine = command("devices")
    has_half = any("precision" in entry for entry in machine["extra_processors"])
    print(f"{machine['cpu']}, {len(CPUS)} cores. Times are in ms.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.cases:
            print(f"\n{CASES[name].title}\n", flush=True)
            if name == "half" and not has_half:
                print("Not measured: this CPU has no half precision.")
                continue
            models = args.models
            if name == "int8" and args.quantise:
                models = [model for model in models if model.stem in args.quantise]
            results = [measure(m, name, args.keep or Path(scratch), args) for m in models]
            print(case_table(CASES[name], results), flush=True)
            if ablated := [result for result in results if result.without]:
                print(f"Ablation\n\n{ablation_table(ablated)}", flush=True)


if __name__ == "__main__":
    main()
