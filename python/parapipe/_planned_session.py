"""A session that has plans, or is about to get some.

Plans never change what a program gets. Wherever they could, or where they cannot do what a call or
an option asks, ONNX Runtime's own session does the work. That one is called the engine here.
"""

import json
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native, _planning
from ._devices import attach
from ._feeds import Feed, are_close, frame_of
from ._native import Error, InputError, RunError
from ._recording import Recorder
from ._running import PathLike, Runner
from ._session import engine_class
from ._session_options import CPU, accelerators_among, need_for_the_engine, thread_limit

# A program's first calls are often a warm-up on zeros, which says little.
CALLS_TO_CHECK = 3


@dataclass(frozen=True)
class Request:
    """What a program has asked of its session."""

    model: str | bytes
    sess_options: Any
    providers: Sequence[Any] | None
    # Takes `sess_options` and `providers`. It is None if ONNX Runtime's package is not installed.
    make_engine: Callable[..., Any] | None
    plan: PathLike | None
    for_runner: dict[str, Any]


class PlannedSession:
    """Has the methods of ONNX Runtime's session."""

    def __init__(
        self,
        request: Request,
        tune: bool | Mapping[str, Any],
        record_in: str | None,
        other_keywords: list[str],
    ) -> None:
        self.runner: Runner | None = None
        self._request = request
        self._engine: Any = None
        self._warned_of: set[str] = set()
        self._lock = threading.RLock()
        self._tuning: Mapping[str, Any] | None = None
        self._recorder: Recorder | None = None
        self._calls_to_check = CALLS_TO_CHECK if request.sess_options is not None else 0

        # A plan that was asked for by name raises its errors, and needs no engine beside it.
        self._is_optional = request.plan is None and request.make_engine is not None
        wants_tuning = isinstance(tune, Mapping) or bool(tune)
        if request.plan is not None and wants_tuning:
            raise InputError("give a plan, or tune=True, but not both")
        if other_keywords and not self._is_optional and request.sess_options is None:
            known = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
            if unknown := sorted(set(other_keywords) - known):
                raise TypeError(f"InferenceSession has no keyword {unknown[0]!r}")
        if self._is_optional or request.sess_options is not None:
            self._engine = self.engine
        self._warn_of_unused_providers(request.providers)

        devices = request.for_runner.get("devices", ())
        self._attached = attach(
            devices := list(devices) if hasattr(devices, "__next__") else devices
        )
        self._for_runner = request.for_runner | {"devices": devices}

        if request.plan is not None:
            self._start(request.plan)
        elif not self._start_tuned_plans():
            self._go_without_plans(
                tune if isinstance(tune, Mapping) else {}, wants_tuning, record_in
            )

    @property
    def engine(self) -> Any:
        """ONNX Runtime's session, which is made when it is first needed."""
        request = self._request
        if request.make_engine is None:
            raise RunError("this needs ONNX Runtime's own session: pip install onnxruntime")
        with self._lock:
            if self._engine is None:
                providers = request.providers if self._is_optional else [CPU]
                options = {} if self._is_optional else {"provider_options": None}
                self._engine = request.make_engine(request.sess_options, providers, **options)
        return self._engine

    @property
    def is_only_the_engine(self) -> bool:
        return self.runner is None and self._tuning is None and self._recorder is None

    # Finding and starting plans.

    @cached_property
    def _file(self) -> str:
        """The model's file. Bytes get a temporary one, which lasts as long as the session."""
        model = self._request.model
        if isinstance(model, str):
            return model
        self._temporary = tempfile.NamedTemporaryFile(suffix=".onnx")  # noqa: SIM115
        self._temporary.write(model)
        self._temporary.flush()
        return self._temporary.name

    def _start_tuned_plans(self) -> bool:
        """Return whether the model has been tuned, even if its plans are of no use."""
        folder = _native.tuned_plans(self._file, [device.native for device in self._attached])
        try:
            verdict = json.loads(Path(folder, "verdict.json").read_bytes()) if folder else None
        except (OSError, ValueError):
            verdict = None
        if not isinstance(verdict, dict):
            return False

        if not self._is_optional:
            self._start(None)
        elif verdict.get("helps_a_session"):
            try:
                self._start(folder)
            except Error as error:
                self._give_up_plans(f"{error}; tune it again")
        return True

    def _start(self, plan: PathLike | None) -> None:
        options = self._request.sess_options
        if self._engine is not None and (need := need_for_the_engine(self._engine, options)):
            self._give_up_plans(need)
            return

        runner = Runner(self._file, plan, **self._for_runner)
        cores = sum(unit.startswith("cpu") for unit in runner.stats()["units"])
        if cores > thread_limit(options):
            runner.close()
            self._give_up_plans(f"they use {cores} cores, which is over intra_op_num_threads")
        else:
            self.runner = runner

    def _go_without_plans(
        self, tuning: Mapping[str, Any], wants_tuning: bool, record_in: str | None
    ) -> None:
        request = self._request
        if not wants_tuning and not self._is_optional:
            self._start(None)
        elif not wants_tuning and not record_in:
            if given := [name for name, value in self._for_runner.items() if value]:
                self._warn("untuned", f"has no plans, so {given[0]} has no effect; pass tune=True")
        elif self._is_optional and (reason := self._reason_not_to_tune()):
            self._warn("plans", f"is not tuned: {reason}")
        elif wants_tuning:
            self._tuning = tuning
            if not self._is_optional:
                self.runner = Runner(self._file, **self._for_runner | {"devices": ()})
        elif record_in:
            self._recorder = Recorder(Path(record_in), request.model, self._engine.get_inputs())

    def _reason_not_to_tune(self) -> str:
        options = self._request.sess_options
        if thread_limit(options) < len(os.sched_getaffinity(0)):
            return "intra_op_num_threads allows fewer threads than there are CPUs"
        return need_for_the_engine(self._engine, options)

    def _tune_on(self, feed: Feed) -> None:
        """Other threads' calls wait meanwhile, since they would spoil the measurements."""
        with self._lock:
            if self._tuning is None:
                return
            if self._is_optional:
                self._engine.run(None, feed)  # a bad frame raises as ever, and the next one is used
            inputs = self.get_inputs()
            try:
                frame = frame_of(feed, inputs)
                shapes = {
                    port.name: frame[port.name].shape for port in inputs if port.name in frame
                }
                keywords = {"input": frame, "shapes": shapes if self._is_optional else {}}
                for name in ["soc", "ort_library", "devices"]:
                    keywords |= {name: self._for_runner[name]} if name in self._for_runner else {}
                _planning.tune(self._file, **keywords | dict(self._tuning))  # type: ignore[arg-type]
                self._start_tuned_plans()
            except Error as error:
                self._warn("plans", f"could not be tuned: {error}")
            self._tuning = None

    def _give_up_plans(self, reason: str) -> None:
        self.runner = None
        self._warn("plans", f"is run by ONNX Runtime, and not by its plans: {reason}")

    def _warn_of_unused_providers(self, providers: Sequence[Any] | None) -> None:
        if not self._is_optional and (unused := accelerators_among(providers or [])):
            self._warn("providers", f"runs where its plan says, and not on {', '.join(unused)}")

    def _warn(self, topic: str, text: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            model = self._request.model
            name = model if isinstance(model, str) else "the model"
            warnings.warn(f"parapipe: {name} {text}", stacklevel=1)

    # ONNX Runtime's methods.

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: Any = None
    ) -> list[Any]:
        if self._tuning is not None:
            self._tune_on(input_feed)
        if self._recorder is not None:
            with self._recorder.timing(input_feed):
                return list(self._engine.run(output_names, input_feed, run_options))

        runner = self.runner
        if runner is not None and not self._needs_the_engine(run_options):
            try:
                return self._run_plans(runner, output_names, input_feed)
            except Error:
                # The engine takes other sizes of input, and has its own errors for a bad frame.
                if not self._is_optional:
                    raise
        return list(self.engine.run(output_names, input_feed, run_options))

    def _needs_the_engine(self, run_options: Any) -> bool:
        """Run options may hold adapters, which cannot be seen, and which feed default inputs."""
        if run_options is None:
            return False
        has_defaults = self._engine is not None and self._engine.get_overridable_initializers()
        return bool(run_options.terminate or has_defaults)

    def _run_plans(self, runner: Runner, names: Sequence[str] | None, feed: Feed) -> list[Any]:
        outputs = runner.run(frame_of(feed, self._ports))
        for name in names or []:
            if name not in outputs:
                raise InputError(f"the model has no output {name!r}; it has {list(outputs)}")
        if not names:
            names = [port.name for port in self.get_outputs()]
        results = [outputs[name] for name in names]
        return self._checked(results, names, feed) if self._calls_to_check > 0 else results

    def _checked(self, results: list[Any], names: Sequence[str], feed: Feed) -> list[Any]:
        """Session options can replace a model's weights, and there is no way to ask if they do.

        A plan may also differ from the engine for its precision, so the last word is with an engine
        that has no options.
        """
        expected: list[Any] = self.engine.run(names, feed)
        if not are_close(results, expected):
            plain = engine_class()(self._request.model, providers=[CPU])
            if not are_close(plain.run(names, feed), expected):
                self._give_up_plans("its sess_options change its outputs, or those are random")
                return expected
        self._calls_to_check -= 1
        return results

    @cached_property
    def _ports(self) -> Any:
        defaults = self._engine.get_overridable_initializers() if self._engine else []
        return [*self.get_inputs(), *defaults]

    def get_inputs(self) -> Any:
        return self._engine.get_inputs() if self._engine else self._only_runner.inputs

    def get_outputs(self) -> Any:
        return self._engine.get_outputs() if self._engine else self._only_runner.outputs

    def get_modelmeta(self) -> Any:
        return self._engine.get_modelmeta() if self._engine else self._only_runner.metadata

    def get_providers(self) -> Any:
        return self._engine.get_providers() if self._engine else [CPU]

    def get_provider_options(self) -> Any:
        return self._engine.get_provider_options() if self._engine else {CPU: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        self._warn_of_unused_providers(providers)
        if not self._is_optional:
            return
        self._engine.set_providers(providers, provider_options)
        need = need_for_the_engine(self._engine, self._request.sess_options)
        if need and not self.is_only_the_engine:
            self._tuning = self._recorder = None
            self._give_up_plans(need)

    @property
    def _only_runner(self) -> Runner:
        assert self.runner is not None, "a session that has no engine has a runner"
        return self.runner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or (self._engine is None and not hasattr(engine_class(), name)):
            lack = "" if engine_class() else "; for all of ONNX Runtime's, install onnxruntime"
            raise AttributeError(f"the session has no attribute {name!r}{lack}")
        if name.startswith("run_") and self.runner is not None:
            self._warn("calls", f"uses its plans only in run(), and ONNX Runtime in {name}()")
        return getattr(self.engine, name)
