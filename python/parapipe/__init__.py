"""Run an ONNX model on all of a chip's processors."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._session import InferenceSession

# The other names load the native libraries, which a session without plans has no use for. So each
# is imported when it is first asked for.
_HOMES = {
    "Deployment": "._deployment",
    "Error": "._native",
    "InputError": "._native",
    "Result": "._running",
    "RunError": "._native",
    "Runner": "._running",
    "estimate": "._planning",
    "plan": "._planning",
    "tune": "._planning",
}

if TYPE_CHECKING:
    from ._deployment import Deployment
    from ._native import Error, InputError, RunError
    from ._planning import estimate, plan, tune
    from ._running import Result, Runner
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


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
