"""Each command's help, and the flags that make a search repeatable."""

import re
import shlex
import subprocess

import parapipe
import pytest
from helpers import DATA, cli, cli_json, refusal

COSTS = DATA / "formats/v1/measured.costs.json"


def check_example(name, empty_folder):
    _, example = cli(name, "--help").stdout.split("Example:")
    command = shlex.split(example)
    assert command[:2] == ["parapipe", name]

    # In an empty folder each ends at its first missing file. The demo reads none of its own.
    command += ["--soc", "absent.json"] if name == "demo" else []
    done = subprocess.run(command, cwd=empty_folder, capture_output=True, text=True, timeout=600)
    assert "see --help" not in done.stderr
    assert done.returncode == 0 or "no such file" in done.stderr.lower(), done.stderr


def test_every_commands_help_has_an_example_whose_flags_parse(tmp_path):
    listing = re.split("subcommands:", cli("--help").stdout, flags=re.IGNORECASE)[-1]
    names = re.findall(r"^  (\w[\w-]*) ", listing, flags=re.MULTILINE)
    assert {"demo", "tune", "export", "exec"} <= set(names)

    names.remove("exec")  # The next test has it, since it needs the Python package.
    for name in names:
        check_example(name, tmp_path)


@pytest.mark.in_process
def test_execs_help_has_an_example_whose_flags_parse(tmp_path):
    check_example("exec", tmp_path)


@pytest.mark.in_process
def test_the_command_and_python_find_the_same_plans_from_one_seed(tmp_path):
    printed = cli_json("plan", COSTS, "-o", tmp_path, "--seed", 7, "--time-limit", 600)
    returned = parapipe.plan(COSTS, tmp_path, seed=7, time_limit=600)
    assert printed["cut_short"] is False and returned["cut_short"] is False
    assert printed["plans"] == returned["plans"]


@pytest.mark.parametrize("seed", [-1, 2**32])
def test_a_seed_out_of_range_is_refused(seed, model, tmp_path):
    assert "seed must be from 0" in refusal("plan", COSTS, "-o", tmp_path, f"--seed={seed}")
    assert "seed must be from 0" in refusal("tune", model, "-o", tmp_path, f"--seed={seed}")
    for function, subject in [(parapipe.plan, COSTS), (parapipe.tune, model)]:
        with pytest.raises(parapipe.InputError, match="seed must be from 0"):
            function(subject, tmp_path, seed=seed)


def test_json_cannot_share_standard_output_with_raw_frames(model, plan):
    flags = ["--plan", plan, "--input", "-", "--output", "-", "--json"]
    assert "both write to standard output" in refusal("run", model, *flags)
