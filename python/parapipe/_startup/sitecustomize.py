"""Puts parapipe's session in place of ONNX Runtime's, for `parapipe exec`.

That command puts this folder on PYTHONPATH, so Python imports this module as it starts. Nothing is
loaded until the program itself imports onnxruntime, since it may first set variables for that.
"""

from __future__ import annotations

import importlib.util
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

HERE = Path(__file__).resolve().parent


def _run_module(spec: ModuleSpec | None) -> None:
    if spec is not None and spec.loader is not None:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _replace_session(onnxruntime: ModuleType) -> None:
    """A Python that has no parapipe gets the command's own, if that is built for its version."""
    found = importlib.util.find_spec("parapipe")
    if found is None or found.origin is None:  # a mere folder of that name has no origin
        if (
            PathFinder.find_spec("_native", [str(HERE.parent)]) is None
            or sys.hexversion < 0x030B0000
        ):
            warnings.warn(f"parapipe is not installed for {sys.executable}", stacklevel=1)
            return
        _run_module(PathFinder.find_spec("parapipe", [str(HERE.parents[1])]))

    from parapipe import InferenceSession

    vars(onnxruntime)["InferenceSession"] = InferenceSession


class _Finder:
    """Lets the other finders find onnxruntime, and acts once that has been run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "onnxruntime":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        run = spec.loader.exec_module

        def run_and_replace(module: ModuleType) -> None:
            run(module)
            if module.__name__ == name:
                _replace_session(module)

        spec.loader.exec_module = run_and_replace  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Finder())

# This module hides any other of its name, such as Debian's, so it runs that one too.
sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != HERE]
_run_module(PathFinder.find_spec("sitecustomize"))
