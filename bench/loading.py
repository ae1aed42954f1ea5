"""The time and memory that loading a plan takes, beside ONNX Runtime's for the same model.

Run it as `./dev exec python bench/loading.py MODEL PLAN...`, with nothing else going. Every load is
in a fresh process, and the sides take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import markdown

MEASURE = """
import sys, time, numpy, {module}
began = time.perf_counter()
session = {module}.InferenceSession(*sys.argv[1:])
loaded = time.perf_counter() - began
frame = {{i.name: numpy.ones(i.shape, "f4") for i in session.get_inputs()}}
for _ in range(3):
    session.run(None, frame)
peak_kb = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(loaded, int(peak_kb) / 1000)
"""


def load(module: str, files: list[Path], cache: Path) -> list[float]:
    """The seconds to load, and the peak megabytes after three frames."""
    command = [sys.executable, "-c", MEASURE.format(module=module), *map(str, files)]
    environment = os.environ | {"PARAPIPE_CACHE_DIR": str(cache)}
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with fixed-size float32 inputs")
    parser.add_argument("plans", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    samples: dict[str, list[list[float]]] = {}
    for _ in range(args.rounds):
        theirs = load("onnxruntime", [args.model], Path())
        samples.setdefault("ONNX Runtime", []).append(theirs)
        for plan in args.plans:
            with tempfile.TemporaryDirectory() as cache:
                for state in ["first start", "cached"]:
                    ours = load("parapipe", [args.model, plan], Path(cache))
                    samples.setdefault(f"{plan.name}, {state}", []).append(ours)

    medians = {name: list(map(median, zip(*rows, strict=True))) for name, rows in samples.items()}
    their_s, their_mb = medians["ONNX Runtime"]
    rows = [
        [name, f"{s:.2f} ({s / their_s:.2f}x)", f"{mb:.0f} ({mb / their_mb:.2f}x)"]
        for name, (s, mb) in medians.items()
    ]
    print(markdown(["Loaded by", "Seconds", "Peak memory, MB"], rows))


if __name__ == "__main__":
    main()
