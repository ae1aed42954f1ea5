"""A quick look into the user's cache, for a session that has not loaded the native libraries."""

import os


def may_have_plans(model: str | bytes) -> bool:
    """Whether `tune` has left plans for any model of this size, given as a path or as bytes.

    The folders are those of src/base/disk_cache.cpp and src/runtime/default_plan.cpp. pathlib is
    not used, since it would take as long as ONNX Runtime needs to load a tiny model.
    """
    folder = os.environ.get("PARAPIPE_CACHE_DIR")
    if not folder:
        home = os.environ.get("XDG_CACHE_HOME", "")
        if not home.startswith("/"):
            home = os.environ.get("HOME", "") + "/.cache"
        folder = f"{home}/parapipe"
    try:
        size = len(model) if isinstance(model, bytes) else os.stat(model).st_size  # noqa: PTH116
    except OSError:
        return False
    return os.access(f"{folder}/plans/{size}", os.R_OK)
