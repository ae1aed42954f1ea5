"""What a program has asked of its session, and the steps that both kinds of session share."""

import os
import tempfile
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native, _planning
from ._arrays import Outputs
from ._devices import attach
from ._feeds import Feed, frame_of
from ._native import InputError
from ._running import PathLike, Runner


def _remove(file: str, owner: int) -> None:
    """A forked child leaves its parent's file alone."""
    if os.getpid() == owner:
        Path(file).unlink(missing_ok=True)


@dataclass
class Request:
    model: str | bytes
    plan: PathLike | None
    sess_options: Any
    providers: Sequence[Any] | None
    # Takes `sess_options` and `providers`. It is None if ONNX Runtime's package is not installed.
    make_engine: Callable[..., Any] | None
    for_runner: dict[str, Any]
    # The keywords with which to tune on the first frame, or None if that is not wanted.
    tuning: Mapping[str, Any] | None
    _warned_of: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.tuning is not None and (self.plan is not None or self.for_runner.get("cores")):
            raise InputError("tune cannot go with a plan or with cores")
        if hasattr(self.for_runner.get("devices"), "__next__"):
            self.for_runner["devices"] = list(self.for_runner["devices"])
        # The program may change its working folder before the file is next needed.
        self._folder = Path.cwd()

    @cached_property
    def file(self) -> str:
        """The model's file. Bytes get a temporary one, which lasts as long as the session."""
        if isinstance(self.model, str):
            return str(self._folder / self.model)
        with tempfile.NamedTemporaryFile(suffix=".onnx", delete=False) as temporary:
            weakref.finalize(self, _remove, temporary.name, os.getpid())
            temporary.write(self.model)
        return temporary.name

    def tuned_folder(self) -> Path | None:
        attached = attach(self.for_runner.get("devices", ()))
        return _native.tuned_plans(self.file, [device.native for device in attached])

    def open_runner(self, plan: PathLike | None) -> Runner:
        return Runner(self.file, plan, **self.for_runner)

    def tune_on(self, feed: Feed, inputs: Sequence[Any]) -> None:
        """Plans for fixed sizes can use every engine, so the sizes are those of this frame."""
        frame = frame_of(feed, inputs)
        keywords: dict[str, Any] = {k: self.for_runner.get(k) for k in ["soc", "ort_library"]}
        keywords["devices"] = self.for_runner.get("devices", ())
        keywords["shapes"] = {p.name: frame[p.name].shape for p in inputs if p.name in frame}
        _planning.tune(self.file, **keywords | {"input": frame, **(self.tuning or {})})

    def warn(self, topic: str, text: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            name = self.model if isinstance(self.model, str) else "the model"
            warnings.warn(f"parapipe: {name} {text}", stacklevel=1)

    def warn_of_call(self, method: str) -> None:
        if method.startswith("run_"):
            self.warn("calls", f"uses its plans only in run(), and ONNX Runtime in {method}()")


def chosen(outputs: Outputs, names: Sequence[str]) -> list[Any]:
    for name in names:
        if name not in outputs:
            raise InputError(f"the model has no output {name!r}; it has {list(outputs)}")
    return [outputs[name] for name in names]
