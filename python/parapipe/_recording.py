"""Notes what a program feeds to a model, for `parapipe exec --tune`, which is in cli/exec.cpp.

Each model gets a folder, with a few frames of each size and a use.json that says which to tune on.
That file is always up to date, because a program may end in any way.
"""

import hashlib
import json
import os
import threading
import time
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Outputs
from ._feeds import Feed, frame_of
from ._native import InputError

MOST_SIZES = 32
FRAMES_OF_A_SIZE = 4
# Plans for fixed sizes are quicker, and are of no use at other sizes. So sizes are fixed if they
# took at least this share of the model's time.
SHARE_TO_FIX = 0.5

Sizes = tuple[tuple[int, ...], ...]


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """Other sessions and processes of the program may be writing the same file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{os.getpid()}-{threading.get_ident()}")
    yield partial
    partial.replace(file)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class Recorder:
    def __init__(self, records: Path, model: str | bytes, inputs: Sequence[Any]) -> None:
        self._inputs = inputs
        if isinstance(model, bytes):
            self._folder = records / _digest(model)
            self._model = self._folder / "model.onnx"
            with _replacing(self._model) as partial:
                partial.write_bytes(model)
        else:
            self._model = Path(model).absolute()
            self._folder = records / _digest(bytes(self._model))

        self._lock = threading.Lock()
        self._has_failed = False
        self._total_s = 0.0
        self._seconds: defaultdict[Sizes, float] = defaultdict(float)
        self._saved: Counter[Sizes] = Counter()
        self._written: tuple[Sizes, bool] | None = None

    @contextmanager
    def timing(self, feed: Feed) -> Iterator[None]:
        """Note a call, if it succeeds."""
        began = time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        with self._lock:
            if self._has_failed:
                return
            try:
                self._note(frame_of(feed, self._inputs), seconds)
            except (InputError, OSError, KeyError) as error:
                self._has_failed = True
                warnings.warn(
                    f"parapipe: cannot keep frames of {self._model}: {error}", stacklevel=1
                )

    def _note(self, frame: Outputs, seconds: float) -> None:
        sizes = tuple(frame[port.name].shape for port in self._inputs)
        self._total_s += seconds
        if sizes in self._seconds or len(self._seconds) < MOST_SIZES:
            self._seconds[sizes] += seconds
            if self._saved[sizes] < FRAMES_OF_A_SIZE:
                self._save(frame, sizes)

        leader = max(self._seconds, key=self._seconds.__getitem__)
        choice = (leader, self._seconds[leader] >= SHARE_TO_FIX * self._total_s)
        if choice != self._written:
            self._write_use(*choice)
            self._written = choice

    def _save(self, frame: Outputs, sizes: Sizes) -> None:
        # The first frames are often a warm-up, so the names put the later ones first.
        name = f"{FRAMES_OF_A_SIZE - self._saved[sizes]}.npz"
        file = self._folder / _digest(repr(sizes).encode()) / name
        # numpy.savez cannot take an input that is named like one of its own arguments.
        with _replacing(file) as partial, zipfile.ZipFile(partial, "w") as archive:
            for input_name, array in frame.items():
                with archive.open(f"{input_name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
        self._saved[sizes] += 1

    def _write_use(self, sizes: Sizes, is_fixed: bool) -> None:
        shapes = {port.name: shape for port, shape in zip(self._inputs, sizes, strict=True)}
        use = {
            "model": str(self._model),
            "frames": _digest(repr(sizes).encode()),
            "shapes": shapes if is_fixed else {},
        }
        with _replacing(self._folder / "use.json") as partial:
            partial.write_text(json.dumps(use))
