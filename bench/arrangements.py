"""Ways to run several streams side by side, and timing them with frames that come at rates."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from turns import CPUS, Run, latency_turn, pinned, wait_until_idle


@dataclass(frozen=True)
class Stream:
    model: Path
    frame: dict[str, Any]
    # The model's own time on one core, with ONNX Runtime.
    core_ms: float
    period_ms: float
    deadline_ms: float

    def faster(self, scale: float) -> "Stream":
        return replace(self, period_ms=self.period_ms / scale)


@dataclass(frozen=True)
class Caller:
    """How a stream's frames are run, on which CPUs, and by how many threads side by side."""

    run: Run
    cpus: Sequence[int] = tuple(CPUS)
    threads: int = 1


Arrangement = list[Caller]


def session(model: Path, threads: int = 0, spins: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not spins:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options)


def time_of(caller: Caller) -> float:
    turn = latency_turn(caller.run, caller.cpus)
    return median(turn() for _ in range(7))


def stream_of(model: Path, period: float, deadline: float) -> Stream:
    """The period and the deadline are multiples of the model's own time on one core."""
    alone = session(model, threads=1)
    random = np.random.default_rng(0)
    frame = {port.name: random.random(port.shape, np.float32) for port in alone.get_inputs()}
    core_ms = time_of(Caller(partial(alone.run, None, frame), CPUS[:1]))
    return Stream(model, frame, core_ms, period * core_ms, deadline * core_ms)


def onnx_runtime(stream: Stream, cpus: Sequence[int] = CPUS, **options: Any) -> Caller:
    return Caller(partial(session(stream.model, **options).run, None, stream.frame), cpus)


def balanced_cores(streams: Sequence[Stream]) -> Sequence[int]:
    """A core for each stream, such that the busiest has the least load."""

    def busiest(cores: Sequence[int]) -> float:
        pairs = list(zip(streams, cores, strict=True))
        return max(sum(s.core_ms / s.period_ms for s, core in pairs if core == c) for c in CPUS)

    return min(itertools.product(CPUS, repeat=len(streams)), key=busiest)


def onnx_runtime_arrangements(streams: Sequence[Stream]) -> dict[str, Arrangement]:
    cores = zip(streams, balanced_cores(streams), strict=True)
    return {
        "defaults": [onnx_runtime(stream) for stream in streams],
        "no spinning": [onnx_runtime(stream, spins=False) for stream in streams],
        "a core each": [onnx_runtime(stream, [core], threads=1) for stream, core in cores],
        "a thread a frame": [
            replace(onnx_runtime(stream, threads=1), threads=len(CPUS)) for stream in streams
        ],
    }


def with_constants_folded(model: Path) -> bytes:
    """The simulated devices count work by inferred sizes, which some exports hide until then."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(model, options)
        return Path(file.name).read_bytes()


def a_processor_each(streams: Sequence[Stream], devices: Sequence[Any]) -> Arrangement:
    """Each model runs whole on a device, a core or all cores, whichever leaves most room."""

    def on_device(stream: Stream, device: Any) -> Caller:
        return Caller(partial(device.compile(with_constants_folded(stream.model)), stream.frame))

    places: dict[frozenset[object], Callable[[Stream], Caller]] = {
        frozenset(CPUS): partial(onnx_runtime, spins=False),
        **{frozenset([cpu]): partial(onnx_runtime, cpus=[cpu], threads=1) for cpu in CPUS},
        **{frozenset([device.name]): partial(on_device, device=device) for device in devices},
    }
    callers = [{units: place(stream) for units, place in places.items()} for stream in streams]
    times_ms = [{units: time_of(caller) for units, caller in own.items()} for own in callers]

    def strain(choice: Sequence[frozenset[object]]) -> tuple[bool, bool, float]:
        chosen = [(s, ms[units]) for s, ms, units in zip(streams, times_ms, choice, strict=True)]
        shares_a_unit = len(frozenset().union(*choice)) < sum(map(len, choice))
        is_late = any(ms > stream.deadline_ms for stream, ms in chosen)
        return shares_a_unit, is_late, max(ms / stream.period_ms for stream, ms in chosen)

    best = min(itertools.permutations(places, len(streams)), key=strain)
    return [own[units] for own, units in zip(callers, best, strict=True)]


def frames_on_time(stream: Stream, caller: Caller, dues: Iterator[float], end: float) -> list[bool]:
    """A frame's time counts from when it was due. One that never gets its turn is late."""
    verdicts = []
    with pinned(caller.cpus):
        for due in dues:
            if time.perf_counter() < end + stream.deadline_ms / 1000:
                time.sleep(max(0, due - time.perf_counter()))
                caller.run()
            verdicts.append(1000 * (time.perf_counter() - due) <= stream.deadline_ms)
    return verdicts


def run_at_rates(
    streams: Sequence[Stream], arrangement: Arrangement, seconds: float, seed: int
) -> list[list[bool]]:
    """Whether each frame of each stream was on time. The seed gives the cameras their phases."""
    for caller in arrangement:
        with ThreadPoolExecutor(caller.threads) as pool:
            for warm_up in [pool.submit(caller.run) for _ in range(2 * caller.threads)]:
                warm_up.result()
    wait_until_idle()

    start = time.perf_counter() + 0.02
    end = start + seconds
    phases = np.random.default_rng(seed).random(len(streams))
    feeders = []
    with ThreadPoolExecutor(sum(caller.threads for caller in arrangement)) as pool:
        for stream, caller, phase in zip(streams, arrangement, phases, strict=True):
            period = stream.period_ms / 1000
            dues = iter(np.arange(start + phase * period, end, period).tolist())
            feed = partial(frames_on_time, stream, caller, dues, end)
            feeders.append([pool.submit(feed) for _ in range(caller.threads)])
    return [[verdict for feeder in own for verdict in feeder.result()] for own in feeders]
