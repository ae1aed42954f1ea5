"""Run an ONNX model on all of a chip's processors."""

from ._deployment import Deployment
from ._native import Error, InputError, RunError
from ._planning import estimate, plan, tune
from ._running import InferenceSession, Result, Runner

__all__ = [
    "Deployment",
    "Error",
    "InferenceSession",
    "InputError",
    "Result",
    "RunError",
    "Runner",
    "estimate",
    "plan",
    "tune",
]
