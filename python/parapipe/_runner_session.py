"""A session that is only a runner: on a plan that was named, or without ONNX Runtime's package."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ._feeds import Feed, frame_of
from ._native import Error, RunError
from ._running import ModelMetadata, Port, Runner
from ._session import engine_class
from ._session_options import CPU, accelerators_among
from ._session_request import Request, chosen

UNCUT = "uncut"


class RunnerSession:
    """Has the methods of ONNX Runtime's session, and raises parapipe's errors."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.set_providers(request.providers)
        self._lock = threading.Lock()
        self._must_tune = request.tuning is not None and request.tuned_folder() is None

        # Plans from the cache may be for one size of input, which this program never asked for.
        self._general = request.open_runner(UNCUT if request.plan is None else request.plan)
        self._inputs = self._general.inputs
        self.runner = self._general
        if request.plan is None and not self._must_tune:
            self._start_tuned_plans()

    def _start_tuned_plans(self) -> None:
        if self._request.tuned_folder() is not None:
            self.runner = self._request.open_runner(None)
        elif self._request.for_runner.get("devices"):
            self._request.warn("untuned", "has no plans, so devices has no effect; pass tune=True")

    def _tune_on(self, feed: Feed) -> None:
        with self._lock:
            if self._must_tune:
                self._general.run(frame_of(feed, self._inputs))  # raises for a bad frame
                try:
                    self._request.tune_on(feed, self._inputs)
                    self._start_tuned_plans()
                except Error as error:
                    self._request.warn("plans", f"could not be tuned: {error}")
                self._must_tune = False

    def _runner_for(self, frame: Feed) -> Runner:
        if self.runner is not self._general:
            for port in self.runner.inputs:
                is_fixed = all(isinstance(size, int) for size in port.shape or [])
                if is_fixed and port.name in frame and list(frame[port.name].shape) != port.shape:
                    return self._general
        return self.runner

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: Any = None
    ) -> list[Any]:
        if run_options is not None and run_options.terminate:
            raise RunError("the run options say to terminate")
        if self._must_tune:
            self._tune_on(input_feed)
        frame = frame_of(input_feed, self._inputs)
        outputs = self._runner_for(frame).run(frame)
        return chosen(outputs, output_names or list(outputs))

    def get_inputs(self) -> list[Port]:
        return self._general.inputs

    def get_outputs(self) -> list[Port]:
        return self._general.outputs

    def get_modelmeta(self) -> ModelMetadata:
        return self._general.metadata

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        if unused := ", ".join(accelerators_among(providers or [])):
            self._request.warn("providers", f"runs where its plan says, and not on {unused}")

    @cached_property
    def _engine(self) -> Any:
        assert self._request.make_engine is not None
        return self._request.make_engine(None, [CPU], provider_options=None)

    def __getattr__(self, name: str) -> Any:
        """The rest of ONNX Runtime's methods load a session of its own."""
        if not hasattr(engine_class(), name):
            lack = "" if engine_class() else "; for all of ONNX Runtime's, install onnxruntime"
            raise AttributeError(f"the session has no attribute {name!r}{lack}")
        self._request.warn_of_call(name)
        return getattr(self._engine, name)
