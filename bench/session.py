"""parapipe's session against ONNX Runtime's: untuned, at its start, and tuned.

    ./dev exec-peers python bench/session.py

Each side runs in a process of its own, and the sides take turns. A ratio is the median of those of
the rounds. The published program is RapidOCR, which `parapipe exec` runs unchanged.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import onnx
from common import markdown
from onnx import parser
from PIL import Image, ImageDraw, ImageFont

NETWORKS = ["mobilenet-v3", "yolo", "resnet-18", "googlenet"]
TINY = """<ir_version: 8, opset_import: ["" : 17]>
    tiny (float[1, 8] x) => (float[1, 8] y) { y = Softmax(x) }"""
WORDS = "heron otter invoice 2048 total north gate parcel 17.50 engine window river station"
# ONNX Runtime's threads spin for a while after a call, which would slow the next side.
REST_S = 0.15

# The programs that are measured. The first two answer each line of input with one turn's result.
CALLS = """
import json, statistics, sys, time, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
feed = {p.name: numpy.random.default_rng(0).random(p.shape, "f4") for p in session.get_inputs()}
while sys.stdin.readline():
    times, end = [], time.perf_counter() + 0.1
    while len(times) < 4 or time.perf_counter() < end:
        began = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - began)
    print(json.dumps({"s": statistics.median(times[1:])}), flush=True)
"""
OCR = """
import json, sys, time
from rapidocr_onnxruntime import RapidOCR
read = RapidOCR()
while sys.stdin.readline():
    began = time.perf_counter()
    found = [[line[:2] for line in read(page)[0]] for page in sys.argv[1:]]
    print(json.dumps({"s": time.perf_counter() - began, "found": found}), flush=True)
"""
START = """
import json, sys, time
began = time.perf_counter()
import numpy, onnxruntime, {module}
imported = time.perf_counter()
session = {module}.InferenceSession(sys.argv[1])
ended = time.perf_counter()
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
print(json.dumps([1000 * (ended - imported), 1000 * (ended - began), int(peak) / 1000]))
"""


def in_turns(program: str, arguments: Sequence[Path], rounds: int, folder: Path) -> list[Any]:
    """For ONNX Runtime, an untuned session and a tuned one, the results of the rounds."""
    python = [sys.executable, "-c", program, *map(str, arguments)]
    caches = [os.environ | {"PARAPIPE_CACHE_DIR": str(folder / name)} for name in ["none", "tuned"]]
    tune = ["parapipe", "exec", "--tune", "--", *python]
    subprocess.run(tune, input=b"\n\n", stdout=subprocess.DEVNULL, env=caches[1], check=True)

    commands = [(python, caches[0]), *((["parapipe", "exec", "--", *python], c) for c in caches)]
    sides = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
        for command, variables in commands
    ]
    results: list[Any] = [[] for _ in sides]
    for number in range(rounds + 1):
        for turn in range(len(sides)):
            index = (number + turn) % len(sides)
            side = sides[index]
            assert side.stdin and side.stdout
            side.stdin.write(b"\n")
            side.stdin.flush()
            results[index].append(json.loads(side.stdout.readline()))
            time.sleep(REST_S)
    for side in sides:
        side.communicate()
    return [turns[1:] for turns in results]


def speed_cells(results: Sequence[Any]) -> list[str]:
    theirs, *ours = ([turn["s"] for turn in turns] for turns in results)
    ratios = [median(a / b for a, b in zip(theirs, side, strict=True)) for side in ours]
    return [f"{1000 * median(theirs):.4g}", *(f"{ratio:.2f}x" for ratio in ratios)]


def start_cells(model: Path, rounds: int, folder: Path) -> list[str]:
    def start(module: str) -> Any:
        command = [sys.executable, "-c", START.format(module=module), str(model)]
        variables = os.environ | {"PARAPIPE_CACHE_DIR": str(folder / "none")}
        return json.loads(subprocess.check_output(command, env=variables))

    pairs = [(start("onnxruntime"), start("parapipe")) for _ in range(rounds)]
    return [
        f"{median(a[i] for a, _ in pairs):.3g}, {median(b[i] / a[i] for a, b in pairs):.2f}x"
        for i in range(3)
    ]


def save_pages(folder: Path) -> list[Path]:
    """Three pages of different sizes, with lines of different lengths."""
    words, pages = WORDS.split() * 4, []
    for number, size in enumerate([(640, 480), (900, 500), (600, 800)]):
        page = Image.new("RGB", size, "white")
        for row in range(6):
            line = " ".join(words[number + 3 * row :][: 2 + (row + number) % 4])
            font = ImageFont.load_default(28)
            ImageDraw.Draw(page).text((20, 20 + 70 * row), line, "black", font)
        pages.append(folder / f"page-{number}.png")
        page.save(pages[-1])
    return pages


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--models", type=Path, default=Path("models"))
    arguments.add_argument("--networks", nargs="*", default=NETWORKS)
    arguments.add_argument("--rounds", type=int, default=30)
    args = arguments.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        onnx.save(parser.parse_model(TINY), folder / "one-operator.onnx")
        models = [folder / "one-operator.onnx", *(args.models / f"{n}.onnx" for n in args.networks)]
        starts = [[model.stem, *start_cells(model, args.rounds, folder)] for model in models]
        speeds = [[m.stem, *speed_cells(in_turns(CALLS, [m], args.rounds, folder))] for m in models]
        read = in_turns(OCR, save_pages(folder), args.rounds, folder)
        speeds.append(["RapidOCR, three pages", *speed_cells(read)])

    print(markdown(["Program", "ONNX Runtime, ms", "Untuned", "Tuned"], speeds))
    print(markdown(["Model", "Making the session, ms", "With the imports, ms", "Peak, MB"], starts))
    expected = read[0][0]["found"]
    for name, turns in zip(["untuned", "tuned"], read[1:], strict=True):
        verdict = "the same" if all(turn["found"] == expected for turn in turns) else "OTHER"
        print(f"RapidOCR {name}: {verdict} texts and boxes, in {sum(map(len, expected))} lines")


if __name__ == "__main__":
    main()
