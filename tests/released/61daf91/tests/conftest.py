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
