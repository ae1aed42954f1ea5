"""Running several streams on one chip."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Self

from . import _native
from ._devices import Device, attach
from ._running import PathLike, Runner, drops_when_full


class NoSuchStreamError(_native.InputError, KeyError):
    """A mapping must raise KeyError, and a user's mistake is an InputError."""

    def __str__(self) -> str:
        return str(self.args[0])


class Deployment(Mapping[str, Runner]):
    """The streams of a deployment.json, by name. Each is a Runner with a queue of its own.

    One scheduler gives the units to the most urgent frame among them. `when_full`, if it is given,
    applies to every stream, whatever the file says. The other keywords are as for Runner.
    """

    def __init__(
        self,
        file: PathLike,
        *,
        soc: PathLike | None = None,
        ort_library: PathLike | None = None,
        when_full: Literal["block", "drop"] | None = None,
        devices: Iterable[Device] = (),
        cores: Iterable[int] = (),
    ) -> None:
        drops = None if when_full is None else drops_when_full(when_full)
        attached = attach(devices)
        natives = _native.load_deployment(
            file,
            os.fspath(soc or ""),
            os.fspath(ort_library or ""),
            drops,
            [device.native for device in attached],
            list(cores),
        )
        self._streams = {name: Runner.__new__(Runner) for name in natives}
        for name, runner in self._streams.items():
            runner._take_over(natives[name], attached)

    def __getitem__(self, stream: str) -> Runner:
        if stream not in self._streams:
            raise NoSuchStreamError(f"the deployment has no stream {stream!r}; it has {list(self)}")
        return self._streams[stream]

    def __iter__(self) -> Iterator[str]:
        return iter(self._streams)

    def __len__(self) -> int:
        return len(self._streams)

    # Two deployments are one only if they are the same object, as two runners are.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def stats(self) -> dict[str, Any]:
        """Give each stream's figures under "streams", and each unit's whole load under "units"."""
        streams = {name: runner.stats() for name, runner in self.items()}
        units: dict[str, dict[str, float]] = {}
        for stream in streams.values():
            for name, own in stream["units"].items():
                total = units.setdefault(name, {"load": 0, "busy_s": 0})
                total["load"] = min(1, total["load"] + own["load"])
                total["busy_s"] += own["busy_s"]
        return {"streams": streams, "units": units}

    def prometheus(self) -> str:
        """Give the streams' figures in Prometheus's text format."""
        return _native.prometheus_text([runner._runner.stats() for runner in self.values()])

    def close(self) -> None:
        """Close every stream."""
        for runner in self.values():
            runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
