"""Finding plans. Each function returns what its command prints with --json.

The keywords mean what the command's flags do. `progress` is called with each line that says how
the work is going. RunError is raised if no plan meets the limits. After Ctrl-C, the best plans so
far are written before KeyboardInterrupt is raised.
"""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from . import _native
from ._arrays import Inputs, pack
from ._devices import Device, attach
from ._running import PathLike

Document = dict[str, Any]

# Tuning uses no more than this, and a source of frames may be endless.
MOST_FRAMES = 8


def _options(exclude: str | Sequence[str], **keywords: object) -> _native.Options:
    """Pass each keyword that is not None to the native setter of the same name."""
    options = _native.Options()
    for name, value in keywords.items():
        if value is not None:
            getattr(options, name)(value)
    for name in [exclude] if isinstance(exclude, str) else exclude:
        options.exclude(name)
    return options


def _add_frames(arrays: Any, options: _native.Options) -> None:
    """Add one frame or several. Each is copied as it comes, since a source may refill one array."""
    is_one = (
        isinstance(arrays, Mapping) or hasattr(arrays, "shape") or hasattr(arrays, "__dlpack__")
    )
    if not is_one and not isinstance(arrays, Iterable):
        raise _native.InputError(f"input is a path or arrays, not a {type(arrays).__name__}")

    is_empty = True
    for frame in [arrays] if is_one else islice(arrays, MOST_FRAMES):
        if isinstance(frame, str | os.PathLike):
            raise _native.InputError(
                "input cannot be a list of paths; give the folder of the files"
            )
        options.input_frame(pack(frame if isinstance(frame, Mapping) else {"": frame}))
        is_empty = False
    if is_empty:
        raise _native.InputError("input has no frames")


def _colours(numbers: float | Sequence[float] | None) -> list[float] | None:
    return None if numbers is None else np.ravel(numbers).astype(float).tolist()


def tune(
    model: PathLike,
    output: PathLike | None = None,
    *,
    time_limit: float = 60,
    input: PathLike | Inputs | Iterable[Any] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    soc: PathLike | None = None,
    ort_library: PathLike | None = None,
    power_command: str = "",
    precision: str = "exact",
    exclude: str | Sequence[str] = (),
    tolerance: float | None = None,
    mode: str = "auto",
    mapper: str = "auto",
    seed: int = 0,
    min_fps: float | None = None,
    max_latency: float | None = None,
    max_power: float | None = None,
    max_cpu: float | None = None,
    headroom: float | None = None,
    progress: Callable[[str], object] | None = None,
    devices: Iterable[Device] = (),
) -> Document:
    """Measure a model, and write its plans and report to the folder `output`.

    Without `output`, they go to the user's cache, where a session finds them. `input` is a path,
    or one frame, or several; a frame is a dict of arrays, or the array of a model with one input.

    For a workload in place of a model, it writes a deployment. Each of `devices` joins the
    machine's processors, under its own name.
    """
    is_path = input is None or isinstance(input, str | os.PathLike)
    options = _options(
        exclude,
        time_limit=time_limit,
        precision=precision,
        input=(input or None) if is_path else None,
        mean=_colours(mean),
        std=_colours(std),
        soc=soc or None,
        ort_library=ort_library or None,
        power_command=power_command,
        tolerance=tolerance,
        mode=mode,
        mapper=mapper,
        seed=seed,
        min_fps=min_fps,
        max_latency=max_latency,
        max_power=max_power,
        max_cpu=max_cpu,
        headroom=headroom,
        progress=progress,
    )
    if not is_path:
        _add_frames(input, options)
    for name, sizes in dict(shapes or {}).items():
        options.shape(name, sizes)
    attached = attach(devices)
    for device in attached:
        options.device(device.native)
    return dict(json.loads(_native.tune(model, output or "", options)))


def plan(
    costs: PathLike,
    output: PathLike,
    *,
    time_limit: float = 25,
    exclude: str | Sequence[str] = (),
    mode: str = "auto",
    mapper: str = "auto",
    seed: int = 0,
    min_fps: float | None = None,
    max_latency: float | None = None,
    max_power: float | None = None,
    max_cpu: float | None = None,
    headroom: float | None = None,
    progress: Callable[[str], object] | None = None,
) -> Document:
    """Search a cost table or a workload, and write the plans and report to the folder `output`."""
    options = _options(
        exclude,
        time_limit=time_limit,
        mode=mode,
        mapper=mapper,
        seed=seed,
        min_fps=min_fps,
        max_latency=max_latency,
        max_power=max_power,
        max_cpu=max_cpu,
        headroom=headroom,
        progress=progress,
    )
    return dict(json.loads(_native.plan(costs, output, options)))


def estimate(costs: PathLike, plan: PathLike) -> Document:
    """Predict one plan from a cost table."""
    return dict(json.loads(_native.estimate(costs, plan)))
