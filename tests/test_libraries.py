"""A process has one copy of parapipe's state, which is in libparapipe_runner."""

import subprocess

import pytest
from helpers import build_folder

pytestmark = pytest.mark.in_process

RUNNER = "lib/libparapipe_runner.so.0"
TUNE = "lib/libparapipe_tune.so.0"
COMMAND = "bin/parapipe"
MODULE = "python/parapipe/_native*.so"


def symbols(pattern, *flags):
    """The kind of each symbol of namespace parapipe in a built file, by its readable name."""
    (file,) = build_folder().glob(pattern)
    listed = subprocess.run(
        ["nm", "--demangle", *flags, file], capture_output=True, text=True, check=True
    )
    # A line is an address of 16 digits or spaces, a letter for the kind, and the name.
    kinds = {line[19:]: line[17] for line in listed.stdout.splitlines()}
    return {name: kind for name, kind in kinds.items() if name.startswith("parapipe::")}


def defined_once(pattern):
    """What a library exports, but for inline functions, which every user has a weak copy of."""
    exported = symbols(pattern, "--dynamic", "--defined-only")
    return {name for name, kind in exported.items() if kind in "TDB"}


@pytest.mark.parametrize("user", [TUNE, COMMAND, MODULE])
def test_nothing_of_the_runner_library_is_defined_twice(user):
    runners = defined_once(RUNNER)
    assert "parapipe::request_interrupt()" in runners
    assert runners & set(symbols(user, "--defined-only")) == set()
    # The check above cannot see inside a stripped file, but this one can.
    assert runners & set(symbols(user, "--dynamic", "--undefined-only"))


@pytest.mark.parametrize("user", [COMMAND, MODULE])
def test_the_commands_come_from_the_tune_library(user):
    imported = set(symbols(user, "--dynamic", "--undefined-only"))
    assert any(name.startswith("parapipe::commands::tune(") for name in imported)
    assert defined_once(TUNE) & set(symbols(user, "--defined-only")) == set()
