"""Converts NumPy arrays to and from the packed form in which the native module takes them.

A packed array is its name, the name of its type, its shape and its bytes. Passing bytes lets the
module take every type of ONNX, including those that its binding library does not know.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from ._native import InputError

Inputs = Mapping[str, Any]
Outputs = dict[str, npt.NDArray[Any]]
Packed = tuple[str, str, Sequence[int], npt.NDArray[np.uint8]]


@cache
def _type_name(dtype: np.dtype[Any]) -> str:
    # ml_dtypes, which gives NumPy the 8-bit floats, spells them with an underscore.
    return dtype.name.replace("_", "")


def as_array(name: str, value: Any) -> npt.NDArray[Any]:
    """Take what NumPy does, and any tensor on the CPU that has DLPack, without copying it."""
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        try:
            value = np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError) as error:
            # Some tensors, such as JAX's bfloat16, can give an array in NumPy's own way.
            if not hasattr(value, "__array__"):
                raise InputError(f"input {name!r} cannot be read through DLPack: {error}") from None
    array = np.asarray(value, order="C")
    if array.dtype.hasobject:
        raise InputError(f"input {name!r} holds Python objects; pass a numeric array")
    return array


def _pack_array(name: str, value: Any) -> Packed:
    array = as_array(name, value)
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return str(name), _type_name(array.dtype), array.shape, array.ravel().view(np.uint8)


def pack(frame: Inputs) -> list[Packed]:
    if not isinstance(frame, Mapping):
        raise InputError(f"a frame is a dict of input name to array, not a {type(frame).__name__}")
    return [_pack_array(name, value) for name, value in frame.items()]


def unpack(arrays: list[Packed]) -> Outputs:
    outputs = {}
    for name, type_name, shape, data in arrays:
        try:
            outputs[name] = np.ndarray(shape, type_name.replace("float8", "float8_"), data)
        except TypeError:  # a type that NumPy lacks stays as bytes
            outputs[name] = data
    return outputs
