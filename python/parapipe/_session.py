"""The session that stands in for ONNX Runtime's.

A model that has no plans is run by ONNX Runtime's own session, so nothing about it changes, and
this module imports as little as it can. With plans, it hands its calls to a PlannedSession or a
RunnerSession.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

from ._cache import may_have_plans

if TYPE_CHECKING:
    from ._running import Runner

RUNNER_KEYWORDS = ("soc", "ort_library", "when_full", "devices", "cores")
ENGINE_KEYWORDS = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
# `parapipe exec --tune` sets this to the folder in which sessions note what they are given.
RECORD_VARIABLE = "PARAPIPE_RECORD_IN"


@cache
def engine_class() -> Any:
    """ONNX Runtime's session, even if a program has put ours in its place. None if it is absent."""
    try:
        from onnxruntime.capi import onnxruntime_inference_collection as sessions
    except ImportError:
        return None
    return sessions.InferenceSession


def _is_foreign_tensor(value: object) -> bool:
    """Whether it has DLPack, and is of a library whose tensors ONNX Runtime does not take."""
    library = type(value).__module__.partition(".")[0]
    return hasattr(value, "__dlpack__") and library not in ("numpy", "onnxruntime")


def _forwarded(name: str) -> Callable[..., Any]:
    """A subclass can reach a method through super() only if the class itself has it."""

    def method(self: InferenceSession, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._inner, name)(*arguments, **keywords)

    method.__name__ = name
    return method


class _ForwardedAttribute:
    """An attribute of the session that does the work. One that a program sets comes first."""

    def __init__(self, name: str, *default: object) -> None:
        self._name, self._default = name, default

    def __get__(self, session: InferenceSession | None, owner: type | None = None) -> Any:
        return self if session is None else getattr(session._inner, self._name, *self._default)


def _forward_other_attributes(engine: object) -> None:
    """Offer whatever else the installed ONNX Runtime's session has.

    A __getattr__ would do that too. But Python reads every attribute of a class that has one more
    slowly, which takes 3% from the speed of a tiny model.
    """
    for name in dir(engine):
        if not name.startswith("__") and not hasattr(InferenceSession, name):
            setattr(InferenceSession, name, _ForwardedAttribute(name))


class InferenceSession:
    """Takes and offers what onnxruntime.InferenceSession does, and runs a model's plans.

    The model is a path or bytes, and `sess_options` may come second. The plans are those that
    `parapipe tune MODEL` has left in the user's cache. Without any, ONNX Runtime runs the model.

    `plan` names a plan's file or a folder from `tune` instead, and may also come second.
    `tune=True` tunes a model that has no plans during the first call, on that call's frame; a dict
    in place of True gives keywords of `parapipe.tune`. `soc`, `ort_library`, `when_full`, `devices`
    and `cores` are passed on to the `runner`, and any other keyword to ONNX Runtime.
    """

    # The runner of the plans, which has `stats()`. It is None while ONNX Runtime runs the model.
    runner = cast("Runner | None", _ForwardedAttribute("runner", None))
    _inner: Any

    def __init__(
        self,
        model: str | bytes | os.PathLike[str] | None = None,
        options_or_plan: Any = None,
        /,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        sess_options: Any = None,
        plan: str | os.PathLike[str] | None = None,
        tune: bool | Mapping[str, Any] = False,
        **keywords: Any,
    ) -> None:
        if model is None:
            model = keywords.pop("path_or_bytes", None) or keywords.pop("model", None)
        if not isinstance(model, str | bytes | os.PathLike):
            raise TypeError(f"the model is a path or bytes, not a {type(model).__name__}")
        source = model if isinstance(model, bytes) else os.fspath(model)

        is_plan = isinstance(options_or_plan, str | os.PathLike)
        if options_or_plan is not None and (plan if is_plan else sess_options) is not None:
            raise TypeError(f"{'plan' if is_plan else 'sess_options'} is given twice")
        if is_plan:
            plan = options_or_plan
        elif options_or_plan is not None:
            sess_options = options_or_plan

        for_runner = {name: keywords.pop(name) for name in RUNNER_KEYWORDS if name in keywords}
        if unknown := set(keywords) - ENGINE_KEYWORDS if plan is not None else None:
            raise TypeError(f"InferenceSession has no keyword {min(unknown)!r}")
        tuning = tune if isinstance(tune, Mapping) else {} if tune else None
        record_in = os.environ.get(RECORD_VARIABLE)
        asks_for_plans = plan is not None or tuning is not None or for_runner or record_in
        engine = engine_class()
        if engine and not asks_for_plans and not may_have_plans(source):
            self._inner = engine(source, sess_options, providers, provider_options, **keywords)
            _forward_other_attributes(self._inner)
            return

        from ._planned_session import PlannedSession
        from ._runner_session import RunnerSession
        from ._session_request import Request

        make = engine and partial(engine, source, provider_options=provider_options, **keywords)
        request = Request(source, plan, sess_options, providers, make, for_runner, tuning)
        if engine is None or (plan is not None and sess_options is None):
            self._inner = RunnerSession(request)
            _forward_other_attributes(engine)
        else:
            planned = PlannedSession(request, record_in)
            self._inner = planned.engine if planned.is_only_the_engine else planned
            _forward_other_attributes(planned.engine)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> Any:
        """Run one frame, and return the named outputs, or all of them. Threads may share this."""
        try:
            return self._inner.run(output_names, input_feed, run_options)
        except RuntimeError:
            # Looking at every feed beforehand would slow a tiny model by a tenth.
            foreign = [name for name, value in input_feed.items() if _is_foreign_tensor(value)]
            if not foreign:
                raise

        from ._arrays import as_array

        arrays = {name: as_array(name, input_feed[name]) for name in foreign}
        return self._inner.run(output_names, {**input_feed, **arrays}, run_options)

    get_inputs = _forwarded("get_inputs")
    get_outputs = _forwarded("get_outputs")
    get_overridable_initializers = _forwarded("get_overridable_initializers")
    get_modelmeta = _forwarded("get_modelmeta")
    get_session_options = _forwarded("get_session_options")
    get_providers = _forwarded("get_providers")
    get_provider_options = _forwarded("get_provider_options")
    set_providers = _forwarded("set_providers")
    enable_fallback = _forwarded("enable_fallback")
    disable_fallback = _forwarded("disable_fallback")
    io_binding = _forwarded("io_binding")
    run_with_iobinding = _forwarded("run_with_iobinding")
    run_with_ort_values = _forwarded("run_with_ort_values")
    run_async = _forwarded("run_async")
    end_profiling = _forwarded("end_profiling")
