"""`parapipe exec` on programs that know only ONNX Runtime."""

import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import build_folder, cli, refusal, save_module, write_json

pytestmark = pytest.mark.in_process

PROGRAM = """
import sys, numpy
from onnxruntime import InferenceSession
source = open(sys.argv[1], "rb").read() if "bytes" in sys.argv else sys.argv[1]
session = InferenceSession(source)
for batch in map(int, sys.argv[2].split(",")):
    for _ in range(20):
        (y,) = session.run(None, {"x": numpy.ones((batch, 3, 16, 16), "f4")})
has_plans = getattr(session, "runner", None) is not None
print(type(session).__module__, has_plans, round(float(y.max()), 3))
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARAPIPE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def program(tmp_path):
    return [sys.executable, "-c", PROGRAM, save_module(tmp_path / "model.onnx", batch="n")]


def test_only_the_session_changes(program, tmp_path):
    alone = subprocess.run([*program, "1"], capture_output=True, text=True).stdout.split()
    done = cli("exec", "--", *program, "1", "--tune", status=7)
    assert done.stdout.split() == ["parapipe._session", "False", alone[2]]
    assert done.stderr == "" and not (tmp_path / "cache").exists()


def test_a_python_without_the_package_gets_it_and_keeps_its_own_start(program, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    (tmp_path / "parapipe").mkdir()
    done = cli("exec", *program, "1", status=7, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.stdout.split()[:2] == ["mine", "parapipe._session"]


def test_a_program_that_has_no_session_loads_nothing():
    script = "import sys; print([m for m in sys.modules if 'onnx' in m or 'parapipe' in m])"
    assert cli("exec", "--", sys.executable, "-c", script).stdout == "[]\n"
    assert "nothing to tune" in cli("exec", "--tune", "--", "true").stderr


@pytest.mark.parametrize(
    ("arguments", "is_fixed"), [(["2"], True), (["30,31,32,33,34,35,36,37", "bytes"], False)]
)
def test_tunes_on_the_programs_frames(arguments, is_fixed, program, tmp_path):
    first = cli("exec", "--tune", "--time-limit", 2, "--", *program, *arguments, status=7)
    assert "times as fast" in first.stderr and len(first.stdout.splitlines()) == 1

    (folder,) = tmp_path.glob("cache/plans/*/*")
    inputs = json.dumps(json.loads((folder / "latency.json").read_text())["model"])
    assert ("fixed" in inputs) == is_fixed and ("[2, 3, 16, 16]" in inputs) == is_fixed

    write_json(folder / "verdict.json", {"helps_a_session": True})
    second = cli("exec", "--tune", "--", *program, *arguments, status=7)
    assert "nothing to tune" in second.stderr
    (_, has_plans, largest), (_, _, before) = second.stdout.split(), first.stdout.split()
    assert has_plans == "True" and float(largest) == pytest.approx(float(before), abs=0.002)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("flags", [[], ["--tune"]])
def test_a_signal_reaches_the_program(flags, sent):
    script = "import time; print(flush=True); time.sleep(100)"
    command = [build_folder() / "bin/parapipe", "exec", *flags, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.send_signal(sent)
        assert running.stdout.read() == b""
    assert running.returncode in (-sent, 128 + sent)


def test_mistakes_are_named():
    assert "cannot run absent-program" in refusal("exec", "--", "absent-program")
    assert "cannot run absent-program" in refusal("exec", "--tune", "--", "absent-program")
    assert "program is required" in refusal("exec")
    assert "requires --tune" in refusal("exec", "--time-limit", 5, "--", "true")
