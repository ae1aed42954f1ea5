"""Running plans."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from . import _native
from ._arrays import Inputs, Outputs, pack, unpack
from ._devices import Device, attach
from ._mapping import MappedOutputs
from ._native import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """What became of a submitted frame. `outputs` is None if it failed or was dropped."""

    tag: Any
    outputs: Outputs | None
    error: str
    dropped: bool


@dataclass(frozen=True)
class Port:
    """An input or an output of a model.

    A size that the model leaves open is given as the model's name for it, or else as None.
    """

    name: str
    type: str | None = None
    shape: list[int | str | None] | None = None


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about the model, under ONNX Runtime's names."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _port(name: str, type_name: str, sizes: list[int], axis_names: list[str]) -> Port:
    """Describe a tensor in the terms that ONNX Runtime uses."""
    onnx_type = {"float32": "float", "float64": "double"}.get(type_name, type_name)
    shape = [
        size if size >= 0 else axis_name or None
        for size, axis_name in zip(sizes, axis_names, strict=True)
    ]
    return Port(name, f"tensor({onnx_type})", shape)


def drops_when_full(when_full: str) -> bool:
    if when_full not in ("block", "drop"):
        raise InputError(f"when_full is 'block' or 'drop', not {when_full!r}")
    return when_full == "drop"


class Runner:
    """A model, compiled for a plan, with a pinned worker for each unit that the plan uses.

    `plan` may also be a folder that `tune` has written. The runner then moves among its plans, as
    the load and the processors' speeds change. Without `plan`, it takes those that `tune` has left
    in the user's cache, or else runs the uncut model on all cores.

    Threads may share a runner, and a forked child may go on using it. `soc` is a SoC file, for a
    plan that uses its names, plugins or options. `ort_library` is the ONNX Runtime library to load.
    `when_full` says what `submit` does when frames come faster than the plan or the reader takes
    them. `devices` are those that the plan was tuned with. `cores` moves the plan to those CPUs. A
    bad file or frame raises InputError, and a failure of the engine RunError.
    """

    def __init__(
        self,
        model: PathLike,
        plan: PathLike | None = None,
        *,
        soc: PathLike | None = None,
        ort_library: PathLike | None = None,
        when_full: Literal["block", "drop"] = "block",
        devices: Iterable[Device] = (),
        cores: Iterable[int] = (),
    ) -> None:
        drops = drops_when_full(when_full)
        attached = attach(devices)
        native = _native.Runner(
            model,
            plan or "",
            os.fspath(soc or ""),
            os.fspath(ort_library or ""),
            drops,
            [device.native for device in attached],
            list(cores),
        )
        self._take_over(native, attached)

    def _take_over(self, native: _native.Runner, devices: Sequence[object]) -> None:
        """The devices are held for as long as the native runner may call them."""
        self._devices = devices
        self._runner = native
        # The native runner's tags are numbers, so the caller's own tags wait here under those.
        self._numbers = itertools.count()
        self._tags: dict[int, object] = {}

    @property
    def input_names(self) -> list[str]:
        return [name for name, *_ in self._runner.inputs()]

    @property
    def inputs(self) -> list[Port]:
        """The name, the type and the sizes of each input that a frame must have."""
        return [_port(*described) for described in self._runner.inputs()]

    @cached_property
    def outputs(self) -> list[Port]:
        return [_port(*described) for described in self._runner.outputs()]

    @property
    def metadata(self) -> ModelMetadata:
        return ModelMetadata(*self._runner.metadata())

    @property
    def output_names(self) -> list[str]:
        return self._runner.output_names()

    @property
    def dropped(self) -> int:
        """How many of the results given so far were of dropped frames."""
        return self._runner.dropped()

    def stats(self) -> dict[str, Any]:
        """Give its counts of frames, latencies, loads of units, and drift from the plan."""
        return self._runner.stats().as_dict()

    def prometheus(self) -> str:
        """Give the same figures in Prometheus's text format."""
        return _native.prometheus_text([self._runner.stats()])

    def run(self, frame: Inputs) -> Outputs:
        """Run one frame, and return its outputs by name."""
        return unpack(self._runner.run(pack(frame)))

    def map(self, frames: Iterable[Inputs]) -> Iterator[Outputs]:
        """Run frames with the pipeline full, and give their outputs in order.

        It reads only a few frames ahead and copies each, so `frames` may be endless and may reuse
        its arrays. It reads them on a thread of its own, so `frames` may also wait for a camera. A
        bad frame raises InputError or RunError in its place, and the iterator can go on.
        """
        return MappedOutputs(self._runner, frames)

    def submit(self, frame: Inputs, tag: object = None) -> None:
        """Start a copy of the frame, whose result `results` will give with this tag."""
        number = next(self._numbers)
        self._tags[number] = tag
        try:
            self._runner.submit(pack(frame), number)
        except InputError:
            del self._tags[number]
            raise

    def results(self) -> Iterator[Result]:
        """Give the result of each submitted frame, in order, until `finish` or `close`."""
        while taken := self._runner.take():
            number, arrays, error, dropped = taken
            outputs = None if error else unpack(arrays)
            yield Result(self._tags.pop(number), outputs, error, dropped)

    def finish(self) -> None:
        """Say that no more frames will be submitted."""
        self._runner.finish()

    def close(self) -> None:
        """Cancel the frames in flight and let go of the threads. Outputs stay valid."""
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
