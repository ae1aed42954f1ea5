"""The aarch64 build under qemu, through `./dev test-arm`. Its times mean nothing."""

import json
import os
import shlex
from pathlib import Path

import pytest
from conformance import (
    OPERATORS,
    Conformance,
    TakesWholeNetworks,
    check_run,
    save_inception,
    save_soc,
)
from helpers import CORES, cli, cli_json, lane, save_plan

ROOT = Path(__file__).parents[2]
(WHEEL,) = Path(os.environ["DEBIAN_ROOT"]).glob("opt/wheel/onnxruntime/capi/libonnxruntime.so.1*")
WHEEL = str(WHEEL).removeprefix(os.environ["DEBIAN_ROOT"])
NEON = {"name": "it", "engine": "acl", "device": "neon", "units": CORES}
NCNN = {"name": "it", "engine": "ncnn", "units": CORES}
OPENCL = {"name": "it", "kind": "gpu", "engine": "acl", "device": "opencl", "driver": CORES[0]}


def save_emulated_true(folder):
    """parapipe tries a library by preloading it into `true`, which here would be the host's."""
    folder.mkdir()
    emulate = f'qemu-aarch64 -E "LD_PRELOAD=$library" {ROOT}/build/arm/bin/parapipe --version'
    script = f"#!/bin/sh\nlibrary=$LD_PRELOAD\nunset LD_PRELOAD\nexec {emulate} >/dev/null\n"
    (folder / "true").write_text(script)
    (folder / "true").chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def board(tmp_path, monkeypatch):
    """Puts the emulated command on PATH: a Cortex-A53, with the library that works there."""
    command = [ROOT / "tools/in_root.sh", "qemu-aarch64"]
    command += ["-E", f"LD_LIBRARY_PATH={ROOT}/build/arm/tests/shim"]
    command += ["-E", f"PATH={save_emulated_true(tmp_path / 'emulated')}:/usr/bin"]
    command += [ROOT / "build/arm/bin/parapipe"]
    script = tmp_path / "parapipe"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("QEMU_CPU", "cortex-a53")
    monkeypatch.setenv("PARAPIPE_ORT_LIBRARY", WHEEL)


class TestNeon(Conformance):
    @pytest.fixture
    def processor(self):
        return NEON


class TestOpenCl(Conformance):
    @pytest.fixture
    def processor(self):
        return OPENCL


def test_the_gpu_is_found_behind_other_opencl_platforms(tmp_path, monkeypatch):
    def offered():
        found = cli_json("devices")
        return [entry["name"] for entry in found["processors"] + found["extra_processors"]]

    assert "acl:gpu" not in offered()  # PoCL computes on the CPU
    monkeypatch.setenv("OPENCL_SHIM_DECOYS", "1")
    assert "acl:gpu" in offered()

    plan = save_plan(tmp_path / "plan.json", lane([[("it", OPERATORS)]]))
    soc = save_soc(tmp_path / "soc.json", OPENCL)
    check_run(save_inception(tmp_path / "m.onnx"), plan, tmp_path, "--soc", soc, frames=1)


class TestNcnnOnCortexA53(TakesWholeNetworks):
    @pytest.fixture
    def processor(self):
        return NCNN


class TestNcnnInHalfOnCortexA55(TakesWholeNetworks):
    error = 2e-2

    @pytest.fixture
    def processor(self, monkeypatch):
        monkeypatch.setenv("QEMU_CPU", "cortex-a55")
        return NCNN | {"precision": "fp16"}


@pytest.mark.parametrize(("cpu", "has_half"), [("cortex-a53", False), ("cortex-a55", True)])
def test_fp16_is_offered_only_where_the_cpu_has_it(monkeypatch, cpu, has_half):
    monkeypatch.setenv("QEMU_CPU", cpu)
    offered = {entry.get("precision") for entry in cli_json("devices")["extra_processors"]}
    assert offered == ({None, "fp16"} if has_half else {None})


class TestXnnpack(Conformance):
    takes = frozenset(["stem", "direct", "wide", "tall", "project", "mix"])

    @pytest.fixture
    def processor(self, monkeypatch):
        monkeypatch.setenv("QEMU_CPU", "cortex-a55")
        monkeypatch.delenv("PARAPIPE_ORT_LIBRARY")
        return {"name": "it", "device": "XNNPACK", "units": CORES[:1]}


def test_debians_onednn_provider_starts_under_its_usual_name(tmp_path, monkeypatch):
    monkeypatch.setenv("QEMU_CPU", "cortex-a55")
    monkeypatch.delenv("PARAPIPE_ORT_LIBRARY")
    soc = save_soc(tmp_path / "soc.json", {"name": "it", "device": "oneDNN", "units": CORES[:1]})
    found = cli_json("devices", "--soc", soc)
    assert "it" in [entry["name"] for entry in found["processors"]], found["unusable"]


def test_plugins_are_loaded_although_debians_headers_lack_them(tmp_path):
    """No plugin runs here, but it must be ONNX Runtime that finds this one missing."""
    entry = {"name": "it", "kind": "gpu", "device": "WebGPU", "library": str(tmp_path / "no.so")}
    found = cli_json("devices", "--soc", save_soc(tmp_path / "soc.json", entry))
    assert "Failed to load library" in str(found["unusable"])


def test_a_hybrid_plan_on_two_clusters_and_the_gpu(tmp_path):
    clusters = [
        NEON | {"name": name, "units": [CORES[i]]} for i, name in enumerate(["big", "little"])
    ]
    soc = save_soc(tmp_path / "soc.json", *clusters, OPENCL | {"name": "gpu"})
    branches = [("gpu", ["wide"]), ("big", ["direct", "blur", "project"]), ("gpu", ["tall"])]
    tail = [("gpu", ["join", "mix", "skip"]), ("big", OPERATORS[-3:])]
    stages = [[("little", ["stem", "shrink"])], branches + tail]
    plan = save_plan(tmp_path / "plan.json", lane(stages))
    check_run(save_inception(tmp_path / "m.onnx"), plan, tmp_path, "--soc", soc, frames=5)


def test_tune_and_run_on_a_cortex_a53(tmp_path):
    model = save_inception(tmp_path / "m.onnx")
    found = cli_json("tune", model, "-o", tmp_path, "--time-limit", 20)
    assert not [note for note in found["notes"] if "dropped" in note]
    processors = json.loads((tmp_path / "costs.json").read_text())["processors"]
    assert "neon" in [processor.get("device") for processor in processors]
    check_run(model, tmp_path / "latency.json", tmp_path)


def test_a_library_for_a_newer_cpu_gets_the_remedy(tmp_path, monkeypatch):
    monkeypatch.delenv("PARAPIPE_ORT_LIBRARY")
    plan = save_plan(tmp_path / "plan.json", lane([[(CORES[0], OPERATORS)]]))
    refused = cli("run", save_inception(tmp_path / "m.onnx"), "--plan", plan, status=2)
    assert "instructions that this CPU lacks" in refused.stderr and "pip install" in refused.stderr
