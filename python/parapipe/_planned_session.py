"""A session of ONNX Runtime's, which is called the engine here, with plans beside it.

Plans never change what a program gets. Wherever they could, or where they cannot do what a call or
an option asks, the engine does the work.
"""

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._feeds import Feed, are_close, frame_of, without_zeros
from ._native import Error
from ._recording import Recorder
from ._running import PathLike, Runner
from ._session import engine_class
from ._session_options import CPU, need_for_the_engine, thread_limit
from ._session_request import Request, chosen


class PlannedSession:
    """Has the methods of ONNX Runtime's session, and raises its errors."""

    def __init__(self, request: Request, record_in: str | None) -> None:
        assert request.make_engine is not None
        self.engine = request.make_engine(request.sess_options, request.providers)
        self.runner: Runner | None = None
        self._request = request
        self._inputs = [*self.engine.get_inputs(), *self.engine.get_overridable_initializers()]
        self._output_names = [port.name for port in self.engine.get_outputs()]
        self._lock = threading.Lock()
        self._must_tune = False
        self._must_check = request.sess_options is not None
        self._recorder: Recorder | None = None

        if request.plan is not None:
            self._start(request.plan)
        elif not self._start_tuned_plans():
            self._go_without_plans(record_in)

    @property
    def is_only_the_engine(self) -> bool:
        return self.runner is None and not self._must_tune and self._recorder is None

    def _start_tuned_plans(self) -> bool:
        """Return whether the model has been tuned, even if that gained nothing."""
        folder = self._request.tuned_folder()
        try:
            helps = folder and json.loads((folder / "verdict.json").read_bytes())["helps_a_session"]
        except (OSError, ValueError, LookupError, TypeError):
            return False
        if folder and helps:
            try:
                self._start(folder)
            except Error as error:
                self._give_up_plans(f"{error}; tune it again")
                return False
        return folder is not None

    def _start(self, plan: PathLike) -> None:
        options = self._request.sess_options
        if need := need_for_the_engine(self.engine, options):
            self._give_up_plans(need)
            return

        self.runner = self._request.open_runner(plan)
        cores = sum(unit.startswith("cpu") for unit in self.runner.stats()["units"])
        if cores > thread_limit(options):
            self._give_up_plans(f"they use {cores} cores, which is over intra_op_num_threads")

    def _go_without_plans(self, record_in: str | None) -> None:
        request = self._request
        obstacle = need_for_the_engine(self.engine, request.sess_options)
        has_spare_cpus = thread_limit(request.sess_options) < len(os.sched_getaffinity(0))
        if has_spare_cpus and not (request.tuning or {}).get("exclude"):
            obstacle = (
                "intra_op_num_threads allows fewer threads than there are CPUs; use taskset, or "
                "`parapipe tune --exclude`, to say which CPUs it may have"
            )

        if request.tuning is None and not record_in:
            if given := [name for name, value in request.for_runner.items() if value]:
                request.warn(
                    "untuned", f"has no plans, so {given[0]} has no effect; pass tune=True"
                )
        elif obstacle:
            request.warn("plans", f"is not tuned: {obstacle}")
        elif request.tuning is not None:
            self._must_tune = True
        elif record_in:
            self._recorder = Recorder(Path(record_in), request.model, self.engine.get_inputs())

    def _give_up_plans(self, reason: str) -> None:
        self.runner = None
        self._request.warn("plans", f"is run by ONNX Runtime, and not by its plans: {reason}")

    def _tune_on(self, feed: Feed) -> None:
        """Other threads' calls wait meanwhile, since they would spoil the measurements."""
        with self._lock:
            if self._must_tune:
                self.engine.run(None, feed)  # raises for a bad frame
                try:
                    self._request.tune_on(feed, self.engine.get_inputs())
                    self._start_tuned_plans()
                except Error as error:
                    self._request.warn("plans", f"could not be tuned: {error}")
                self._must_tune = False

    def _options_change_outputs(self, runner: Runner, frame: Feed) -> bool:
        """Session options can replace a model's weights, and there is no way to ask if they do.

        A plan may also differ from the engine for its precision, so the last word is with an engine
        that has no options.
        """
        try:
            probe: Feed = without_zeros(frame)
            ours = chosen(runner.run(probe), self._output_names)
        except Error:
            probe = frame
            ours = chosen(runner.run(probe), self._output_names)

        expected = self.engine.run(None, probe)
        if are_close(ours, expected):
            return False
        plain = engine_class()(self._request.file, providers=[CPU])
        return not are_close(plain.run(None, probe), expected)

    def _needs_the_engine(self, run_options: Any) -> bool:
        """Run options may hold adapters, which cannot be seen, and which feed default inputs."""
        if run_options is None:
            return False
        return bool(run_options.terminate or self.engine.get_overridable_initializers())

    def _run_plans(self, runner: Runner, names: Sequence[str], feed: Feed) -> list[Any] | None:
        """Give nothing for a call that is the engine's, for its sizes or to raise its own error."""
        try:
            frame = frame_of(feed, self._inputs)
            if self._must_check and self._options_change_outputs(runner, frame):
                self._give_up_plans("its sess_options change its outputs, or those are random")
                return None
            self._must_check = False
            return chosen(runner.run(frame), names)
        except Error:
            return None

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: Any = None
    ) -> Any:
        if self._must_tune:
            self._tune_on(input_feed)
        if self._recorder is not None:
            with self._recorder.timing(input_feed):
                return self.engine.run(output_names, input_feed, run_options)

        outputs = None
        if (runner := self.runner) is not None and not self._needs_the_engine(run_options):
            outputs = self._run_plans(runner, output_names or self._output_names, input_feed)
        return outputs or self.engine.run(output_names, input_feed, run_options)

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        self.engine.set_providers(providers, provider_options)
        need = need_for_the_engine(self.engine, self._request.sess_options)
        if need and not self.is_only_the_engine:
            self._must_tune, self._recorder = False, None
            self._give_up_plans(need)

    def __getattr__(self, name: str) -> Any:
        if self.runner is not None:
            self._request.warn_of_call(name)
        return getattr(self.engine, name)
