"""What ONNX Runtime's session options and providers mean for plans."""

import math
from collections.abc import Sequence
from typing import Any

CPU = "CPUExecutionProvider"
# Microsoft's wheels list this one as available, and it takes no part of a local model.
AZURE = "AzureExecutionProvider"


def accelerators_among(providers: Sequence[Any]) -> list[str]:
    """A provider is a name, or a name with its options."""
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    return [name for name in names if name not in (CPU, AZURE)]


def thread_limit(sess_options: Any) -> float:
    threads = 0 if sess_options is None else sess_options.intra_op_num_threads
    return threads if threads > 0 else math.inf


def need_for_the_engine(engine: Any, sess_options: Any) -> str:
    """Say why only this session of ONNX Runtime can do what is asked. It is empty if plans can."""
    if accelerators := accelerators_among(engine.get_providers()):
        return f"the program has chosen {accelerators[0]}"
    if sess_options is None:
        return ""
    for option in ["enable_profiling", "use_deterministic_compute"]:
        if getattr(sess_options, option):
            return f"the program has set {option}"
    return ""
