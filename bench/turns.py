"""Timing several ways to run a model in turn, each engine in a process of its own.

An engine's threads, memory and crashes then stay out of the others' way. All figures are times for
one frame in ms: the latency, or for a stream of frames the inverse of its rate.
"""

import itertools
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from statistics import median, quantiles

CPUS = sorted(os.sched_getaffinity(0))
TURN_S = 0.12

Run = Callable[[], object]
Turn = Callable[[], float]
# Makes the turns of one engine, by the name of each setting. It must be picklable.
Settings = Callable[[], dict[str, Turn]]


@contextmanager
def pinned(cpus: Sequence[int]) -> Iterator[None]:
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)


def latency_turn(run: Run, cpus: Sequence[int] = CPUS) -> Turn:
    def turn() -> float:
        with pinned(cpus):
            run()
            stamps = [time.perf_counter()]
            # Three frames give a median, but slow ones would make a round too long to follow drift.
            while stamps[-1] - stamps[0] < (TURN_S if len(stamps) > 3 else 2 * TURN_S):
                run()
                stamps.append(time.perf_counter())
        return 1000 * median(b - a for a, b in itertools.pairwise(stamps))

    return turn


def stream_seconds(frame_ms: float) -> float:
    """How long a stream's turn lasts, if a frame takes this long on the slowest core."""
    return max(3 * TURN_S, 5 * frame_ms / 1000)


def rate_until(run: Run, cpu: int, until: float) -> float:
    """Frames a second on one core. One that ends after the others have stopped is left out."""
    with pinned([cpu]):
        stamps = [time.perf_counter()]
        while stamps[-1] < until:
            run()
            stamps.append(time.perf_counter())
    stamps = stamps[1:-1] if len(stamps) > 3 else stamps
    return (len(stamps) - 1) / (stamps[-1] - stamps[0])


def wait_until_idle() -> None:
    """Some engines' threads spin on after a run, and would slow the next turn."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.0005:
            return


def serve(settings: Settings, connection: Connection) -> None:
    os.dup2(2, 1)  # some engines print, and standard output is for the tables
    try:
        turns = settings()
    except Exception as error:  # whatever an engine raises, the benchmark goes on without it
        connection.send(f"{type(error).__name__}: {str(error).strip().splitlines()[0]}")
        return
    wait_until_idle()
    connection.send(list(turns))
    with suppress(EOFError):  # the benchmark has ended
        while True:
            ms = turns[connection.recv()]()
            wait_until_idle()
            connection.send(ms)


class CannotRun(Exception):
    """An engine does not load the model, or gives wrong outputs."""


class Process:
    """An engine with the model loaded, which takes a turn when it is asked to."""

    def __init__(self, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=serve, args=(settings, far_end), daemon=True)
        self._process.start()
        far_end.close()
        try:
            answer = self._connection.recv()
        except EOFError:
            raise CannotRun("it crashed") from None
        if isinstance(answer, str):
            raise CannotRun(answer)
        self.names: list[str] = answer

    def start_turn(self, name: str) -> None:
        self._connection.send(name)

    def end_turn(self) -> float:
        return float(self._connection.recv())

    def turn(self, name: str) -> float:
        self.start_turn(name)
        return self.end_turn()

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def together(processes: Sequence[Process], name: str) -> float:
    """The time for a frame when all of these stream at once."""
    with ThreadPoolExecutor(len(processes)) as pool:
        times: list[float] = list(pool.map(lambda process: process.turn(name), processes))
    return 1 / sum(1 / ms for ms in times)


@dataclass
class Side:
    """One way to run the model, and its time in each round."""

    name: str
    turn: Turn
    times_ms: list[float] = field(default_factory=list)

    @property
    def ms(self) -> float:
        return median(self.times_ms)


def take_turns(sides: Sequence[Side], rounds: int) -> None:
    """Each round starts with another side. Times from earlier calls are forgotten."""
    for side in sides:
        side.times_ms = []
    for number in range(rounds):
        order = [sides[(number + i) % len(sides)] for i in range(len(sides))]
        for side in order if number % 2 else reversed(order):
            side.times_ms.append(side.turn())


@dataclass(frozen=True)
class Ratio:
    """The median of the rounds' ratios, with its quartiles. Above 1, ours is the faster."""

    low: float
    middle: float
    high: float

    @classmethod
    def of(cls, theirs: Side, ours: Side) -> "Ratio":
        ratios = [a / b for a, b in zip(theirs.times_ms, ours.times_ms, strict=True)]
        return cls(*quantiles(ratios, n=4))

    def __str__(self) -> str:
        return f"{self.middle:.2f}x ({self.low:.2f} to {self.high:.2f})"
