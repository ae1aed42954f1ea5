"""The values that a program feeds to a session, and those that it gets back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import Outputs, as_array
from ._native import InputError

Feed = Mapping[str, Any]


def _from_list(name: str, values: Any, onnx_type: str) -> Any:
    element = onnx_type.removeprefix("tensor(").removesuffix(")")
    try:
        return np.array(values, {"float": "float32", "double": "float64"}.get(element, element))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is a list that is no {onnx_type}: {error}") from None


def frame_of(feed: Feed, ports: Sequence[Any]) -> Outputs:
    """Turn what ONNX Runtime takes into arrays. A list gets the type of its input."""
    if not isinstance(feed, Mapping):
        raise InputError(f"a feed is a dict of input name to array, not a {type(feed).__name__}")

    frame = {}
    for name, value in feed.items():
        if isinstance(value, list):
            for port in ports:
                if port.name == name:
                    value = _from_list(name, value, port.type)
        elif type(value).__name__ == "OrtValue":
            if not value.is_tensor():
                raise InputError(f"input {name!r} is an OrtValue that holds no tensor")
            value = value.numpy()
        frame[name] = as_array(name, value)
    return frame


def are_close(results: Sequence[Any], expected: Sequence[Any]) -> bool:
    """Whether two runs differ only as rounding would make them."""
    for ours, theirs in zip(results, expected, strict=True):
        if ours.shape != theirs.shape:
            return False
        is_rounded = theirs.dtype.kind == "f"
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0)) if is_rounded else 0
        if not np.allclose(ours, theirs, rtol=0, atol=1e-4 * largest, equal_nan=True):
            return False
    return True


def without_zeros(frame: Feed) -> Outputs:
    """A program's first frame is often all zeros, on which the weights make no difference."""
    return {
        name: array if array.size == 1 or array.any() else np.ones_like(array)
        for name, array in frame.items()
    }
