"""Finding plans. Each function returns what its command prints with --json.

Keywords mean what the command's flags do. `progress` is told what is going on, a line at a time.
RunError is raised if no plan meets the limits. After Ctrl-C the best plans so far are written.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._running import PathLike

Document = dict[str, Any]


def tune(
    model: PathLike,
    output: PathLike,
    *,
    time_limit: float = 60,
    input: PathLike | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    soc: PathLike | None = None,
    ort_library: PathLike | None = None,
    power_command: str = "",
    tolerance: float | None = None,
    mode: str = "auto",
    mapper: str = "auto",
    min_fps: float | None = None,
    max_latency: float | None = None,
    max_power: float | None = None,
    progress: Callable[[str], object] | None = None,
) -> Document:
    """Measure a model, and write its plans and report to the folder `output`."""
    search = _native.SearchOptions(mode, mapper, time_limit, min_fps, max_latency, max_power)
    platform = _native.Platform(os.fspath(soc or ""), os.fspath(ort_library or ""), power_command)
    sizes = dict(shapes or {})
    text = _native.tune(model, output, search, progress, platform, input or "", sizes, tolerance)
    return dict(json.loads(text))


def plan(
    costs: PathLike,
    output: PathLike,
    *,
    time_limit: float = 25,
    mode: str = "auto",
    mapper: str = "auto",
    min_fps: float | None = None,
    max_latency: float | None = None,
    max_power: float | None = None,
    progress: Callable[[str], object] | None = None,
) -> Document:
    """Search a cost table, and write the plans and the report to the folder `output`."""
    search = _native.SearchOptions(mode, mapper, time_limit, min_fps, max_latency, max_power)
    return dict(json.loads(_native.plan(costs, output, search, progress)))


def estimate(costs: PathLike, plan: PathLike) -> Document:
    """Predict one plan from a cost table."""
    return dict(json.loads(_native.estimate(costs, plan)))
