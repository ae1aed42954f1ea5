"""The cache of compiled pieces, through the command."""

import json
import os
import resource
import subprocess

import numpy as np
import onnx
import pytest
from helpers import CORES, assert_same, cli, save_alternating_plan, save_model, uncut_outputs
from onnx import numpy_helper

FRAME = {"x": np.random.default_rng(0).standard_normal((1, 64, 8, 8), np.float32)}


def save_network(path, seed=0, alpha=0.1):
    """Each weight is large enough to get a file of its own in the cache."""
    random = np.random.default_rng(seed)
    return save_model(
        path,
        f"""g (float[1, 64, 8, 8] x) => (float[1, 64, 8, 8] y) {{
            [first] a = Conv <pads = [1, 1, 1, 1]> (x, w0)
            b = LeakyRelu <alpha = {alpha}> (a)
            [second] c = Conv <pads = [1, 1, 1, 1]> (b, w1)
            [last] y = Softmax(c)
        }}""",
        **{name: random.standard_normal((64, 64, 3, 3), np.float32) / 24 for name in ["w0", "w1"]},
    )


class Setup:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.model = save_network(folder / "m.onnx")
        self.plan = save_alternating_plan(folder / "plan.json", ["first", "second", "last"])
        self.environment = os.environ | {"PARAPIPE_CACHE_DIR": str(self.cache)}
        np.savez(folder / "in.npz", **FRAME)

    def command(self, output="out.npz"):
        files = ["--input", self.folder / "in.npz", "-o", self.folder / output]
        return ["run", self.model, "--plan", self.plan, *files]

    def check(self, output="out.npz"):
        assert_same(dict(np.load(self.folder / output)), uncut_outputs(self.model, FRAME))

    def run(self, **variables):
        """Checks the outputs, and returns the warnings."""
        messages = cli(*self.command(), env=self.environment | variables).stderr.splitlines()
        self.check()
        return messages

    def is_cached(self):
        """Compiling needs a temporary folder, and warns without one. Loading needs none."""
        return not self.run(TMPDIR=str(self.folder / "absent"))

    def entries(self):
        return sorted(self.cache.iterdir())


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path)


def test_the_second_start_compiles_nothing(setup):
    assert not setup.is_cached()
    assert setup.run() == []
    assert setup.is_cached()
    assert setup.cache.stat().st_mode & 0o077 == 0


def test_the_default_folder_is_in_the_users_cache(setup, tmp_path):
    setup.run(PARAPIPE_CACHE_DIR="", XDG_CACHE_HOME=str(tmp_path / "xdg"))
    setup.run(PARAPIPE_CACHE_DIR="", XDG_CACHE_HOME="", HOME=str(tmp_path / "home"))
    for folder in ["xdg", "home/.cache"]:
        assert list((tmp_path / folder / "parapipe/pieces").iterdir())


def test_a_model_with_the_same_fingerprint_never_gets_anothers_pieces(setup):
    setup.run()
    save_network(setup.model, seed=1)
    setup.run()
    save_network(setup.model, seed=1, alpha=0.9)
    setup.run()

    # One number of one weight, in a file of external data that keeps its name and size.
    for change in [0, 50]:
        proto = onnx.load(setup.model)
        weight = numpy_helper.to_array(proto.graph.initializer[1]).copy()
        weight[3, 5, 1, 1] += change
        proto.graph.initializer[1].CopyFrom(numpy_helper.from_array(weight, "w1"))
        (setup.folder / "w.bin").unlink(missing_ok=True)
        onnx.save(proto, setup.model, save_as_external_data=True, location="w.bin")
        setup.run()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x40
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [flip_a_bit, lambda path: os.truncate(path, 100), os.unlink],
    ids=["bit", "cut", "gone"],
)
def test_a_damaged_entry_is_rebuilt(setup, damage):
    setup.run()
    for entry in setup.entries():
        damage(entry)
        assert not setup.is_cached()
        assert setup.run() == []
        assert setup.is_cached()


def test_processes_share_a_cache(setup):
    outputs = [f"out{i}.npz" for i in range(4)]
    processes = [
        subprocess.Popen(
            ["parapipe", *setup.command(output)], env=setup.environment, stderr=subprocess.PIPE
        )
        for output in outputs
    ]
    for process, output in zip(processes, outputs, strict=True):
        assert (process.communicate()[1], process.returncode) == (b"", 0)
        setup.check(output)
    assert {entry.suffix for entry in setup.entries()} == {".piece"}
    assert setup.is_cached()


def test_the_folder_keeps_to_its_limit_and_to_the_latest_model(setup):
    for seed in range(5):
        save_network(setup.model, seed)
        assert setup.run(PARAPIPE_CACHE_MB="1") == []
        assert sum(entry.stat().st_size for entry in setup.entries()) <= 1e6
    assert setup.is_cached()
    save_network(setup.model, 0)
    assert not setup.is_cached()


def test_a_limit_of_nothing_turns_it_off_and_a_bad_one_is_refused(setup):
    assert setup.run(PARAPIPE_CACHE_MB="0") == []
    assert not setup.cache.exists()
    refused = cli(*setup.command(), env=setup.environment | {"PARAPIPE_CACHE_MB": "2GB"}, status=2)
    assert "PARAPIPE_CACHE_MB must be a whole number" in refused.stderr


def test_an_unwritable_folder_gives_one_warning(setup):
    setup.cache.write_text("a file, so that not even root can write inside it")
    (warning,) = setup.run()
    assert "cannot be cached" in warning and str(setup.cache) in warning

    command = ["profile", setup.model, "-o", setup.folder / "costs.json", "--time-limit", 1]
    assert cli(*command, env=setup.environment).stderr.count("cannot be cached") == 1


def test_with_no_room_for_temporary_files_it_warns_and_the_costs_stay_right(tmp_path):
    """The convolution does some 500 times the arithmetic of the other operator."""
    model = save_model(
        tmp_path / "m.onnx",
        """g (float[1, 256, 14, 14] x) => (float[1, 256, 14, 14] y) {
            [heavy] c = Conv <pads = [1, 1, 1, 1]> (x, w)
            [light] y = Neg(c)
        }""",
        w=np.ones((256, 256, 3, 3), np.float32),
    )
    result = cli(
        *["profile", model, "-o", tmp_path / "costs.json", "--time-limit", 1],
        env=os.environ | {"PARAPIPE_CACHE_MB": "0"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert result.stderr.count("TMPDIR") == 1
    heavy, light = json.loads((tmp_path / "costs.json").read_text())["operators"]
    assert heavy["ms"][CORES[0]] > light["ms"][CORES[0]]
