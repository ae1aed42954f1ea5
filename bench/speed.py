"""Tune each model, then time its plans and the peers' settings in turn.

Run it as `./dev exec python bench/speed.py models/*.onnx`, with nothing else going. Unequal cores
are a stand-in (slow_core.cpp), which needs the right to use SCHED_FIFO. Through
`./dev exec-engines`, OpenVINO takes part too.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import numpy as np
import onnxruntime as ort
import parapipe

try:
    import openvino as ov
except ImportError:
    ov = None

Frame = dict[str, Any]
CPUS = sorted(os.sched_getaffinity(0))
TURN_S = 0.12


@dataclass
class Side:
    """One way to run the model. Each turn gives one time for a frame, in ms."""

    name: str
    turn: Callable[[], float]
    times_ms: list[float] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return median(self.times_ms)


@contextmanager
def pinned(cpus: list[int]) -> Iterator[None]:
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)


@contextmanager
def slow_core(seconds: float) -> Iterator[None]:
    command = ["slow_core", str(CPUS[-1]), str(int(seconds))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        if process.stdout is None or not process.stdout.readline():
            sys.exit("the slow-core stand-in cannot start; pass --cores equal")
        try:
            yield
            if process.poll() is not None:
                sys.exit("the slow-core stand-in ended early, so these figures are void")
        finally:
            process.terminate()


def wait_until_idle() -> None:
    """The peers' threads spin on after a run, and would slow the next turn."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.0005:
            return


def frame_times_ms(run: Callable[[], object], cpus: list[int]) -> list[float]:
    with pinned(cpus):
        run()
        stamps = [time.perf_counter()]
        while len(stamps) < 4 or stamps[-1] - stamps[0] < TURN_S:
            run()
            stamps.append(time.perf_counter())
    return [1000 * (b - a) for a, b in itertools.pairwise(stamps)]


def latency_side(name: str, run: Callable[[], object], cpus: list[int] = CPUS) -> Side:
    return Side(name, lambda: median(frame_times_ms(run, cpus)))


def session(model: Path, threads: int, parallel: bool = False, **config: str) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if parallel:
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.inter_op_num_threads = len(CPUS)
    for key, value in config.items():
        options.add_session_config_entry(f"session.{key}", value)
    return ort.InferenceSession(model, options)


def thread_settings(model: Path, frame: Frame) -> list[Side]:
    """Each core alone comes first."""

    def runs(*args: Any, **kwargs: Any) -> Callable[[], object]:
        return partial(session(model, *args, **kwargs).run, None, frame)

    count = len(CPUS)
    helpers = ";".join(str(cpu + 1) for cpu in CPUS[1:])
    alone = runs(1)
    return [
        *(latency_side(f"1 thread on cpu{cpu}", alone, [cpu]) for cpu in CPUS),
        latency_side("defaults", runs(0)),
        latency_side(
            f"{count} pinned threads", runs(count, intra_op_thread_affinities=helpers), CPUS[:1]
        ),
        latency_side(
            "dynamic blocks",
            runs(count, intra_op_thread_affinities=helpers, dynamic_block_base="4"),
            CPUS[:1],
        ),
        latency_side("parallel mode", runs(1, parallel=True)),
    ]


def chunked_team(model: Path, costs: Path, folder: Path) -> parapipe.Runner:
    """The uncut model in four chunks for each core, as ONNX Runtime runs it on a hybrid CPU.

    ONNX Runtime does not see the slow-core stand-in as one, so its own settings would flatter us.
    """
    operators = [operator["name"] for operator in json.loads(costs.read_text())["operators"]]
    team = f"cpu{','.join(map(str, CPUS))}/{4 * len(CPUS)}"
    lane = {"stages": [{"tasks": [{"processor": team, "operators": operators}]}]}
    plan = folder / "chunked-team.json"
    plan.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": [lane]}))
    return parapipe.Runner(model, plan)


def replicas(model: Path, frame: Frame, frame_ms: float) -> Side:
    """A pinned thread for each core. Frames that end after the others have stopped don't count."""
    runs = [partial(session(model, 1).run, None, frame) for _ in CPUS]

    def rate(run: Callable[[], object], cpu: int, until: float) -> float:
        stamps = []
        with pinned([cpu]):
            while time.perf_counter() < until:
                run()
                stamps.append(time.perf_counter())
        stamps = stamps[:-1] if len(stamps) > 2 else stamps
        return (len(stamps) - 1) / (stamps[-1] - stamps[0]) if len(stamps) > 1 else 0.0

    def turn() -> float:
        until = time.perf_counter() + stream_seconds(frame_ms)
        with ThreadPoolExecutor(len(CPUS)) as pool:
            return 1000 / sum(pool.map(partial(rate, until=until), runs, CPUS))

    return Side("a replica a core", turn)


def stream_seconds(frame_ms: float) -> float:
    return max(4 * TURN_S, 8 * frame_ms / 1000)


def streamed(runner: parapipe.Runner, frame: Frame, frame_ms: float) -> Side:
    """Results leave in order, so in bursts: the rate is taken from the first to the last burst."""

    def turn() -> float:
        until = time.perf_counter() + stream_seconds(frame_ms)
        frames = itertools.takewhile(lambda _: time.perf_counter() < until, itertools.repeat(frame))
        stamps = np.array([time.perf_counter() for _ in runner.map(frames)])
        full = stamps[stamps < until]
        bursts = np.flatnonzero(np.diff(full) > frame_ms / 20_000)
        return float(1000 * np.polyfit(bursts, full[bursts], 1)[0])

    return Side("throughput plan", turn)


def openvino_sides(model: Path, frame: Frame, frame_ms: float) -> tuple[list[Side], list[Side]]:
    """Its settings for latency, and those for throughput."""
    if ov is None:
        return [], []
    core = ov.Core()

    def compiled(hint: str, **config: object) -> Any:
        config |= {"PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": "f32"}
        return core.compile_model(model, "CPU", config)

    def runs(**config: object) -> Callable[[], object]:
        request = compiled("LATENCY", **config).create_infer_request()
        return partial(request.infer, frame, share_inputs=True, share_outputs=True)

    def streams(name: str, **config: object) -> Side:
        queue = ov.AsyncInferQueue(compiled("THROUGHPUT", **config))
        stamps: list[float] = []
        queue.set_callback(lambda *_: stamps.append(time.perf_counter()))

        def turn() -> float:
            stamps.clear()
            until = time.perf_counter() + stream_seconds(frame_ms)
            while time.perf_counter() < until:
                queue.start_async(frame, share_inputs=True)
            queue.wait_all()
            full = sorted(stamp for stamp in stamps if stamp < until)
            return float(1000 * np.polyfit(range(len(full)), full, 1)[0])

        return Side(name, turn)

    one_thread = runs(INFERENCE_NUM_THREADS=1, ENABLE_CPU_PINNING=False)
    return (
        [
            latency_side("OpenVINO, latency hint", runs()),
            latency_side("OpenVINO, 1 thread", one_thread, CPUS[:1]),
        ],
        [
            streams("OpenVINO, throughput hint"),
            streams("OpenVINO, a stream a core", NUM_STREAMS=len(CPUS)),
        ],
    )


def best_of(sides: list[Side]) -> Side:
    return min(sides, key=lambda side: side.ms)


def ratio(theirs: list[Side], ours: Side) -> tuple[float, str]:
    """Against the best of theirs: the median of the rounds' ratios, and that with its quartiles."""
    ratios = [a / b for a, b in zip(best_of(theirs).times_ms, ours.times_ms, strict=True)]
    low, middle, high = quantiles(ratios, n=4)
    return middle, f"**{middle:.2f}x** ({low:.2f} to {high:.2f})"


def compare(model: Path, cores: str, args: argparse.Namespace) -> list[float]:
    random = np.random.default_rng(0)
    inputs = session(model, 1).get_inputs()
    frame = {i.name: random.standard_normal(i.shape, np.float32) for i in inputs}
    with ExitStack() as stack:
        if cores == "unequal":
            stack.enter_context(slow_core(args.time_limit + 60 * args.rounds))
        folder = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plans = folder / f"{model.stem}-{cores}"
        tune = ["parapipe", "tune", str(model), "-o", str(plans), "--time-limit"]
        subprocess.run([*tune, str(args.time_limit)], stdout=sys.stderr, check=True)
        quickest = stack.enter_context(parapipe.Runner(model, plans / "latency.json"))
        busiest = stack.enter_context(parapipe.Runner(model, plans / "throughput.json"))

        settings = thread_settings(model, frame)
        frame_ms = max(side.turn() for side in settings[: len(CPUS)])
        ours = latency_side("latency plan", partial(quickest.run, frame))
        team = stack.enter_context(chunked_team(model, plans / "costs.json", plans))
        chunked = latency_side("uncut, in chunks", partial(team.run, frame))
        copies, stream = replicas(model, frame, frame_ms), streamed(busiest, frame, frame_ms)
        intel, intel_streams = openvino_sides(model, frame, frame_ms)
        sides = [*settings, ours, chunked, copies, stream, *intel, *intel_streams]
        for _ in range(args.rounds):
            for index in random.permutation(len(sides)):
                sides[index].times_ms.append(sides[index].turn())
                wait_until_idle()

    for side in sides:
        print(f"  {side.name}: {side.ms:.2f} ms a frame", file=sys.stderr)
    best = best_of(settings)
    limit_ms = 1 / sum(1 / side.ms for side in settings[: len(CPUS)])
    pairs = [([chunked], ours), (settings, ours), ([copies], stream)]
    pairs += [(intel, ours), (intel_streams, stream)] if intel else []
    ratios, texts = zip(*(ratio(*pair) for pair in pairs), strict=True)
    print(
        f"| {model.stem} | {cores} | {limit_ms:.1f} | {best.ms:.1f} | {ours.ms:.1f} "
        f"| {' | '.join(texts)} |",
        flush=True,
    )
    return list(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="with fixed-size float32 inputs")
    parser.add_argument("--cores", choices=["equal", "unequal"], help="default: both")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--time-limit", type=float, default=60, help="for tune, in seconds")
    parser.add_argument("--keep", type=Path, help="a folder for the plans")
    args = parser.parse_args()
    if len(CPUS) < 2:
        parser.error("this needs two cores or more")
    heading = ["Model", "Cores", "Limit, ms", "ONNX Runtime's best, ms", "Latency plan, ms"]
    heading += ["Latency, to the chunked team", "Latency, to ONNX Runtime", "Frame rate"]
    heading += ["Latency, to OpenVINO", "Frame rate, to OpenVINO"] if ov else []
    print(f"| {' | '.join(heading)} |\n" + "|---" * len(heading) + "|")
    for cores in [args.cores] if args.cores else ["equal", "unequal"]:
        results = [compare(model, cores, args) for model in args.models]
        means = [f"**{mean:.2f}x**" for mean in np.exp(np.log(results).mean(axis=0))]
        print(f"| geometric mean | {cores} | | | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
