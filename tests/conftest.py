import os
import signal

import pytest
from helpers import save_alternating_plan, save_module


def pytest_addoption(parser):
    parser.addoption("--all-backend-models", action="store_true", help="not just a seeded sample")


@pytest.fixture
def model(tmp_path):
    return save_module(tmp_path / "model.onnx")


@pytest.fixture
def plan(tmp_path):
    return save_alternating_plan(tmp_path / "plan.json", ["stem", "left", "right", "join", "pool"])


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests' compiled pieces out of the user's cache."""
    os.environ["PARAPIPE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PARAPIPE_CACHE_MB"] = "500"


@pytest.fixture(scope="session", autouse=True)
def working_ctrl_c():
    """A shell script's background job ignores SIGINT, and so would the programs that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
