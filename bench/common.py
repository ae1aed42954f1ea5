"""What the benchmarks share."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

MEASURED_MODELS = ["googlenet", "inception-v3", "inception-v4", "inception-resnet-v2"]


def parapipe(*args: object) -> Any:
    """The command's JSON document. A limit that no plan meets is no error here."""
    result = subprocess.run(
        ["parapipe", *map(str, args), "--json"], capture_output=True, text=True, check=False
    )
    if not result.stdout:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def plan(costs: Path, seconds: float, *flags: object) -> Any:
    """The document of `parapipe plan`, with the time that it took as "seconds"."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        result = parapipe("plan", costs, "-o", folder, "--time-limit", seconds, *flags)
        return result | {"seconds": time.perf_counter() - began}


def save_uncut_plan(path: Path, processor: str, operators: Sequence[str]) -> Path:
    lane = {"stages": [{"tasks": [{"processor": processor, "operators": operators}]}]}
    path.write_text(json.dumps({"format": "parapipe-plan", "version": 1, "lanes": [lane]}))
    return path


def rmspe(predicted: Sequence[float], measured: Sequence[float]) -> float:
    """The root mean square of the relative errors, in per cent."""
    return float(100 * np.sqrt(np.mean((np.divide(predicted, measured) - 1) ** 2)))


def markdown(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
