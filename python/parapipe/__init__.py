"""Run an ONNX model on all of a chip's processors, by a plan from `parapipe tune`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from . import _native
from ._native import Error, InputError, RunError

__all__ = ["Error", "InputError", "RunError", "Runner"]

_Path = str | os.PathLike[str]
_Inputs = Mapping[str, npt.ArrayLike]
_Outputs = dict[str, npt.NDArray[Any]]
_Packed = tuple[str, str, Sequence[int], npt.NDArray[np.uint8]]


@cache
def _type_name(dtype: np.dtype[Any]) -> str:
    # ml_dtypes, which gives NumPy the 8-bit floats, spells them with an underscore.
    return dtype.name.replace("_", "")


def _pack_array(name: str, value: npt.ArrayLike) -> _Packed:
    array = np.asarray(value, order="C")
    if array.dtype.hasobject:
        raise InputError(f"input {name!r} holds Python objects; pass a numeric array")
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return str(name), _type_name(array.dtype), array.shape, array.ravel().view(np.uint8)


def _pack(frame: _Inputs) -> list[_Packed]:
    if not isinstance(frame, Mapping):
        raise InputError(f"a frame is a dict of input name to array, not a {type(frame).__name__}")
    return [_pack_array(name, value) for name, value in frame.items()]


def _unpack(arrays: list[_Packed]) -> _Outputs:
    outputs = {}
    for name, type_name, shape, data in arrays:
        try:
            outputs[name] = np.ndarray(shape, type_name.replace("float8", "float8_"), data)
        except TypeError:  # a type that NumPy lacks stays as bytes
            outputs[name] = data
    return outputs


class _Results(Iterator[_Outputs]):
    """Not a generator, so that it can go on after raising for one frame."""

    def __init__(self, runner: _native.Runner, frames: Iterable[_Inputs]) -> None:
        self._stream = _native.Stream(runner)
        self._frames = iter(frames)

    def _fetch(self) -> list[_Packed] | None:
        for frame in self._frames:
            return _pack(frame)
        return None

    def __next__(self) -> _Outputs:
        outputs = self._stream.next(self._fetch)
        if outputs is None:
            raise StopIteration
        return _unpack(outputs)


class Runner:
    """A model, compiled for a plan, with a pinned worker for each unit that the plan uses.

    Threads may share a runner. `soc` is a SoC file, for a hand-written plan that uses its names.
    `ort_library` is the ONNX Runtime library to load. A bad file or frame raises InputError, and
    a failure of the engine RunError.
    """

    def __init__(
        self,
        model: _Path,
        plan: _Path,
        *,
        soc: _Path | None = None,
        ort_library: _Path | None = None,
    ) -> None:
        self._runner = _native.Runner(
            model, plan, os.fspath(soc or ""), os.fspath(ort_library or "")
        )

    @property
    def input_names(self) -> list[str]:
        return self._runner.input_names

    @property
    def output_names(self) -> list[str]:
        return self._runner.output_names

    def run(self, frame: _Inputs) -> _Outputs:
        """Run one frame, and return its outputs by name."""
        return _unpack(self._runner.run(_pack(frame)))

    def map(self, frames: Iterable[_Inputs]) -> Iterator[_Outputs]:
        """Run frames with the pipeline full, and give their outputs in order.

        It reads only a few frames ahead and copies each, so `frames` may be endless and may reuse
        its arrays. A frame that fails raises RunError in its place, and the iterator can go on.
        """
        return _Results(self._runner, frames)

    def close(self) -> None:
        """Cancel the frames in flight and end the workers. Outputs stay valid."""
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
