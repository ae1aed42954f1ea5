"""Files and programs made for a release keep working. released/README.md has the rules."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DATA, build_folder

RELEASE = Path(__file__).parent / "released" / "61daf91"
# The checksum of the list of checksums, so that the list cannot follow an edit unnoticed.
SUMS_DIGEST = "433d3292ae0e5c08a89fdd0246a3f251fd98c7c5731d59a41b87b896d2d52544"

pytestmark = pytest.mark.in_process


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_no_frozen_file_has_changed():
    assert digest(RELEASE / "SHA256SUMS") == SUMS_DIGEST
    lines = (RELEASE / "SHA256SUMS").read_text().splitlines()
    frozen = {name: checksum for checksum, name in map(str.split, lines)}
    assert {name: digest(RELEASE / name) for name in frozen} == frozen

    # The list covers the files of each format through this link.
    assert (RELEASE / "tests/data/formats").samefile(DATA / "formats")
    # One more file, such as a conftest.py, could change what the frozen tests do.
    assert {str(path.relative_to(RELEASE)) for path in RELEASE.rglob("*.py")} <= set(frozen)


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASE.glob("tests/test_*.py")))
def test_the_releases_tests_pass_unchanged(name, tmp_path):
    # They find the example `frame_loop` on PATH, and must get the release's and not today's.
    examples = build_folder() / "tests/released/todays_headers"
    assert (examples / "frame_loop").exists()
    environment = os.environ | {
        "PATH": f"{examples}:{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    # Today's settings and conftest.py are kept out, so they import the release's own helpers.
    isolated = ["-c", os.devnull, "--rootdir", RELEASE, "--confcutdir", RELEASE]
    options = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "run"]
    command = [sys.executable, "-m", "pytest", *isolated, *options, RELEASE / "tests" / name]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_program_compiled_with_the_releases_headers_tunes_and_runs(model, tmp_path):
    program = build_folder() / "tests/released/released_headers/frame_loop"
    done = subprocess.run([program, model, tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert "frames/s" in lines[0] and lines[-1].startswith("frame 19: class")
