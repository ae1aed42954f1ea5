"""Each package, outside the checkout and its environment, through `./dev test-packages`."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ROOT / "build/packages"
USE = """
import numpy, parapipe, sys
parapipe.tune(sys.argv[1], "out", time_limit=3)
with parapipe.Runner(sys.argv[1], "out/latency.json") as runner:
    print(runner.run({"x": numpy.ones((1, 3, 16, 16), "f4")})["y"].shape)
print(open("/proc/self/maps").read())
"""


@pytest.fixture
def outside(tmp_path):
    def run(*command):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PARAPIPE"))}
        environment = kept | {"PATH": os.environ["SYSTEM_PATH"]}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert sys.prefix not in done.stdout and str(ROOT / "build") not in done.stdout
        return done.stdout

    return run


def test_the_wheel_in_a_bare_environment(outside, model):
    outside("python3", "-m", "venv", "venv")
    outside("venv/bin/pip", "install", "--quiet", "--find-links", PACKAGES, *PACKAGES.glob("*.whl"))
    assert "venv/lib" in outside("venv/bin/parapipe", "devices")
    assert "Ran 50 frames" in outside("venv/bin/parapipe", "demo", "--time-limit", "8")
    used = outside("venv/bin/python", "-c", USE, model)
    assert used.startswith("(1, 64, 1, 1)")
    assert "parapipe/lib/libparapipe_runner-parapipe.so.0" in used


def test_the_archive_with_the_systems_compiler(outside, model, tmp_path):
    with tarfile.open(*PACKAGES.glob("*.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    (home,) = tmp_path.glob("parapipe-*")
    assert str(home) in outside(home / "bin/parapipe", "devices")

    # The release's example, with its own CMake file, must build against today's archive too.
    examples = {"today": ROOT / "examples", "released": ROOT / "tests/released/61daf91/examples"}
    for build, source in examples.items():
        outside("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={home}")
        outside("cmake", "--build", build)
        assert "libparapipe_runner.so.0" in outside("ldd", f"{build}/frame_loop")
        assert "frame 19: class" in outside(f"{build}/frame_loop", model, "out")
