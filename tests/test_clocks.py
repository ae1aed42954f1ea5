"""Plans with clocks, on a made-up sysfs tree for this machine's cores."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from helpers import CORES, CPUS, DATA, cli, cli_json, refusal, write_json

COSTS = DATA / "formats/v1/clocks.costs.json"
DOMAIN = "cpu" + ",".join(map(str, CPUS))
AS_FOUND = ("500000", "2000000")


class Tree:
    """One cpufreq policy for all the cores, and a GPU."""

    def __init__(self, root):
        self.policy = root / "sys/devices/system/cpu/cpufreq/policy0"
        self.gpu = root / "sys/class/devfreq/ffe40000.gpu"
        cpus = sorted(os.sched_getaffinity(0))
        self.put(self.policy, scaling_governor="schedutil", related_cpus=" ".join(map(str, cpus)))
        self.put(self.policy, scaling_available_frequencies="2000000 1000000 666666 500000")
        self.put(self.policy, scaling_min_freq=500000, scaling_max_freq=2000000)
        self.put(self.policy, cpuinfo_min_freq=500000, cpuinfo_max_freq=2000000)
        self.put(self.gpu, governor="simple_ondemand", available_frequencies="285714285 800000000")
        self.put(self.gpu, min_freq=285714285, max_freq=800000000)
        for cpu in cpus:
            folder = root / f"sys/devices/system/cpu/cpu{cpu}"
            folder.mkdir()
            (folder / "cpufreq").symlink_to(self.policy)

    @staticmethod
    def put(folder, **values):
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in values.items():
            (folder / name).write_text(f"{value}\n")

    def limits(self):
        return tuple(
            (self.policy / f"scaling_{end}_freq").read_text().strip() for end in ("min", "max")
        )

    def gpu_limits(self):
        return tuple((self.gpu / f"{end}_freq").read_text().strip() for end in ("min", "max"))


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("PARAPIPE_CLOCKS_ROOT", str(tmp_path / "root"))
    return Tree(tmp_path / "root")


def with_clocks(plan, clocks):
    return write_json(plan, json.loads(plan.read_text()) | {"clocks": clocks})


def holding(tree, model, plan, wanted, signals="--default-signal"):
    """A `run` that waits for frames, once it has set the clocks.

    It would otherwise inherit the signals that the tests ignore, as they do under nohup.
    """
    command = ["env", signals, "parapipe", "run", model, "--plan", plan]
    command += ["--input", "-", "--set-clocks"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=plan.parent
    )
    give_up = time.monotonic() + 120
    while tree.limits() != wanted:
        assert process.poll() is None and time.monotonic() < give_up
        time.sleep(0.01)
    return process


def test_without_the_flag_nothing_changes_and_the_printed_command_works(tree, model, plan):
    warning = cli("run", model, "--plan", with_clocks(plan, {DOMAIN: 1000})).stderr
    assert f"'{DOMAIN}' at 1000 MHz, but that runs at 2000 MHz" in warning
    assert tree.limits() == AS_FOUND

    (command,) = [line.split("run: ")[1] for line in warning.splitlines() if "run: " in line]
    subprocess.run(command.replace("sudo ", ""), shell=True, check=True, capture_output=True)
    assert tree.limits() == ("1000000", "1000000")
    assert "MHz" not in cli("run", model, "--plan", plan).stderr


@pytest.mark.parametrize(
    ("files", "mhz"),
    [
        ({"scaling_max_freq": 1000000}, 1000),
        ({"scaling_governor": "powersave"}, 500),
        ({"scaling_governor": "userspace", "scaling_cur_freq": 1000000}, 1000),
    ],
)
def test_a_plan_for_the_highest_clock_is_warned_of_a_lower_one(files, mhz, tree, model, plan):
    bench = ["bench", model, "--plan", with_clocks(plan, {DOMAIN: 2000}), "--frames", 1]
    assert "MHz" not in cli(*bench).stderr
    tree.put(tree.policy, **files)
    assert f"runs at {mhz} MHz" in cli(*bench).stderr


@pytest.mark.in_process
def test_a_runner_warns_too(tree, model, plan):
    program = "import sys, parapipe; parapipe.Runner(*sys.argv[1:])"
    command = [sys.executable, "-c", program, model, with_clocks(plan, {DOMAIN: 500})]
    assert (
        "at 500 MHz" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )
    assert tree.limits() == AS_FOUND


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "ABRT", "SEGV", "FPE", "USR1"])
def test_the_clocks_are_restored_after_a_signal(name, tree, model, plan):
    with holding(tree, model, with_clocks(plan, {DOMAIN: 1000}), ("1000000",) * 2) as process:
        process.send_signal(getattr(signal, f"SIG{name}"))
        assert process.wait(timeout=120) != 0
    assert tree.limits() == AS_FOUND


def test_a_signal_that_is_ignored_leaves_the_clocks_held(tree, model, plan):
    held = ("1000000",) * 2
    with_clocks(plan, {DOMAIN: 1000})
    with holding(tree, model, plan, held, "--ignore-signal=HUP") as process:
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=1)
        assert tree.limits() == held
    assert process.returncode == 0 and tree.limits() == AS_FOUND


def test_exact_steps_are_set_and_are_restored_after_an_error(tree, model, plan):
    tree.put(tree.policy, scaling_min_freq=1000000)
    with_clocks(plan, {"ffe40000.gpu": 286, DOMAIN: 667})
    with holding(tree, model, plan, ("666666",) * 2) as process:
        _, errors = process.communicate("half a frame", timeout=120)
    assert process.returncode == 2 and "MHz" not in errors
    assert tree.limits() == ("1000000", "2000000")
    assert tree.gpu_limits() == ("285714285", "800000000")


def test_a_clock_that_cannot_be_set_leaves_the_others_as_they_were(tree, model, plan):
    run = ["run", model, "--plan", plan, "--set-clocks"]
    with_clocks(plan, {DOMAIN: 1000, "npu": 800})
    assert "'npu' at 800 MHz, but this machine shows no such clock" in refusal(*run)
    with_clocks(plan, {DOMAIN: 1200})
    assert "no clock of 1200 MHz on this machine" in refusal(*run)

    with_clocks(plan, {DOMAIN: 1000, "ffe40000.gpu": 800})
    (tree.gpu / "min_freq").unlink()
    (tree.gpu / "min_freq").mkdir()
    assert "cannot set the clock" in cli(*run, status=1).stderr
    assert tree.limits() == AS_FOUND


def test_a_record_has_the_clocks_that_were_in_force(tree, model, plan, tmp_path):
    runs = tmp_path / "runs.jsonl"
    bench = ["bench", model, "--plan", plan, "--frames", 1, "--record", runs]
    cli(*bench)
    tree.put(tree.policy, scaling_max_freq=1000000)
    cli(*bench)
    with_clocks(plan, {DOMAIN: 500})
    cli(*bench)
    cli(*bench, "--set-clocks")

    recorded = [json.loads(line).get("clocks", {}) for line in runs.read_text().splitlines()]
    assert [list(clocks.values()) for clocks in recorded] == [[], [1000], [1000], [500]]
    assert tree.limits() == ("500000", "1000000")


def test_a_profile_has_the_steps_up_to_the_clock_at_which_it_ran(tree, model, tmp_path):
    tree.put(tree.policy, scaling_max_freq=1000000)
    costs = tmp_path / "costs.json"
    cli("profile", model, "-o", costs, "--time-limit", 3)
    table = json.loads(costs.read_text())
    (domain,) = table["clocks"]
    assert domain["mhz"] == [500, 666.666, 1000] and CORES[0] in domain["units"]
    assert "lacks the energies" in " ".join(cli_json("plan", costs, "-o", tmp_path)["notes"])

    for operator in table["operators"]:
        operator["mj"] = operator["ms"]
    found = cli_json("plan", write_json(costs, table), "-o", tmp_path, "--min-fps", 1)
    assert found["energy"]["clocks"] == {domain["name"]: 500}
    assert tree.limits() == ("500000", "1000000")
    with holding(tree, model, tmp_path / "energy.json", ("500000",) * 2) as process:
        process.communicate(timeout=120)


def test_a_plan_without_energies_is_for_the_clocks_of_its_profile(tree, model, tmp_path):
    tree.put(tree.policy, scaling_max_freq=1000000)
    costs, plan, runs = (tmp_path / name for name in ["c.json", "latency.json", "runs.jsonl"])
    cli("profile", model, "-o", costs, "--time-limit", 3)
    predicted = cli_json("plan", costs, "-o", tmp_path)["latency"]["predicted"]
    bench = ["bench", model, "--plan", plan, "--frames", 1, "--record", runs]
    assert "MHz" not in cli(*bench).stderr

    tree.put(tree.policy, scaling_max_freq=2000000)
    assert "at 1000 MHz, but that runs at 2000 MHz" in cli(*bench).stderr
    assert "MHz" not in cli(*bench, "--set-clocks").stderr
    recorded = [json.loads(line)["clocks"] for line in runs.read_text().splitlines()]
    assert [list(clocks.values()) for clocks in recorded] == [[1000], [2000], [1000]]

    without_domains = write_json(costs, json.loads(costs.read_text()) | {"clocks": []})
    assert cli_json("estimate", without_domains, plan) == predicted


@pytest.mark.parametrize(("lists_steps", "mhz"), [(True, 1000), (False, 1234)])
def test_a_limit_between_steps_gives_one_clock_to_all(lists_steps, mhz, tree, model, tmp_path):
    tree.put(tree.policy, scaling_max_freq=1234000)
    if not lists_steps:
        (tree.policy / "scaling_available_frequencies").unlink()
    costs, plan, runs = (tmp_path / name for name in ["c.json", "latency.json", "runs.jsonl"])
    cli("profile", model, "-o", costs, "--time-limit", 3)
    cli("plan", costs, "-o", tmp_path)

    assert "MHz" not in cli("bench", model, "--plan", plan, "--frames", 1, "--record", runs).stderr
    assert list(json.loads(runs.read_text())["clocks"].values()) == [mhz]
    cli("calibrate", costs, runs, "-o", costs)


def test_estimate_says_when_it_cannot_give_the_energy_at_a_rate(tmp_path):
    cli("plan", COSTS, "-o", tmp_path)
    plan = tmp_path / "energy.json"
    assert cli("estimate", COSTS, plan, "--rate", 1).stderr == ""
    assert "cannot reach 9000 frames/s" in cli("estimate", COSTS, plan, "--rate", 9000).stderr

    table = json.loads(COSTS.read_text())
    for operator in table["operators"]:
        del operator["mj"]
    costs = write_json(tmp_path / "c.json", table)
    assert "lacks this plan's energies" in cli("estimate", costs, plan, "--rate", 1).stderr


def test_plan_shows_the_clocks_and_the_commands_that_set_them(tmp_path):
    text = cli("plan", COSTS, "-o", tmp_path, "--min-fps", 10).stdout
    assert "cores MHz" in text and "at 10 frames/s, with the idle time" in text
    assert (
        "echo 500000 | sudo tee /sys/devices/system/cpu/cpu{0,1}/cpufreq/scaling_{min,max}" in text
    )
    assert "echo 285714000 | sudo tee /sys/class/devfreq/ffe40000.gpu/min_freq" in text

    written = json.loads((tmp_path / "energy.json").read_text())
    assert written["clocks"] == {"cores": 500, "gpu": 285.714}
    assert (
        cli_json("estimate", COSTS, tmp_path / "energy.json", "--rate", 10) == written["predicted"]
    )
    assert json.loads((tmp_path / "latency.json").read_text())["clocks"]["gpu"] == 800


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"units": ["cpu7"]}, "unknown unit 'cpu7'"),
        ({"units": ["gpu"]}, "the unit 'gpu' is listed twice"),
        ({"name": "gpu"}, "the clock domain 'gpu' is listed twice"),
        ({"mhz": []}, "the list is empty"),
        ({"mhz": [0, 500]}, "at least 1 MHz"),
        ({"shares": {"big": 80}}, "a fraction"),
        ({"idle_w": 2.5}, "a part of the table's idle_w"),
    ],
)
def test_a_bad_domain_is_refused(change, cause, tmp_path):
    table = json.loads(COSTS.read_text())
    table["clocks"][0] |= change
    assert cause in refusal("plan", write_json(tmp_path / "c.json", table), "-o", tmp_path)
