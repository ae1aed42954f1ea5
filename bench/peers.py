"""The engines that parapipe is compared with, each through its own Python package.

Every peer offers the settings with which a careful user might run it. It takes part only if its
outputs agree with ONNX Runtime's, so that a model which its converter gets wrong cannot win.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from turns import CPUS, CannotRun, Run, Turn, latency_turn, rate_until, stream_seconds

Array = NDArray[Any]
Frame = dict[str, Array]

# As a fraction of the largest output. That allows any rounding, but not a wrong model.
TOLERANCES = {"float32": 0.01, "half": 0.3, "int8": 0.3}


@dataclass(frozen=True)
class Job:
    """One model, as the peers are to run it. `folder` holds what their converters make of it."""

    model: Path
    precision: str
    frame: Frame
    expected: Array
    folder: Path

    def check(self, first_output: Array) -> None:
        if first_output.size != self.expected.size:
            raise CannotRun("its output has another size")
        error = np.abs(first_output.ravel() - self.expected.ravel()).max()
        if not error <= TOLERANCES[self.precision] * np.abs(self.expected).max():
            raise CannotRun("its outputs are wrong")


# Loads the model on this many threads, and gives a function that returns its first output.
Loader = Callable[..., Callable[[], Array]]


def threads_of_this_process() -> set[int]:
    return {int(path.name) for path in Path("/proc/self/task").iterdir()}


def load_onnxruntime(job: Job, threads: int, parallel: bool = False, **config: str) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if parallel:
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.inter_op_num_threads = len(CPUS)
    for key, value in config.items():
        options.add_session_config_entry(f"session.{key}", value)
    session = ort.InferenceSession(job.model, options)
    return lambda: session.run(None, job.frame)[0]


def load_openvino(job: Job, threads: int, **config: object) -> Any:
    import openvino

    config |= {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if job.precision != "half":
        config["INFERENCE_PRECISION_HINT"] = "f32"
    if threads == 1:
        config["ENABLE_CPU_PINNING"] = False
    request = openvino.Core().compile_model(job.model, "CPU", config).create_infer_request()
    return lambda: request.infer(job.frame, share_inputs=True, share_outputs=True)[0]


def convert(command: list[object], result: Path) -> Path:
    if not result.exists():
        subprocess.run(list(map(str, command)), cwd=result.parent, capture_output=True, check=False)
    if not result.exists():
        raise CannotRun("its converter fails")
    return result


def load_ncnn(job: Job, threads: int) -> Any:
    import ncnn

    # The converter writes beside its input. Its Python wrapper would need PyTorch.
    linked = job.folder / "model.onnx"
    if not linked.exists():
        linked.symlink_to(job.model.resolve())
    package = find_spec("pnnx")
    if package is None or package.origin is None:
        raise CannotRun("pnnx is not installed")
    converter = Path(package.origin).with_name("pnnx")
    layers = convert([converter, linked, "fp16=0"], job.folder / "model.ncnn.param")

    net = ncnn.Net()
    net.opt.num_threads = threads
    is_half = job.precision == "half"
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = is_half
    net.opt.use_bf16_storage = is_half and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    if net.load_param(str(layers)) or net.load_model(str(layers.with_suffix(".bin"))):
        raise CannotRun("it does not load what its converter made")
    inputs = [ncnn.Mat(x[0] if len(x) == 1 else x).clone() for x in job.frame.values()]

    def run() -> Array:
        with net.create_extractor() as extractor:
            for number, matrix in enumerate(inputs):
                extractor.input(f"in{number}", matrix)
            outputs = [extractor.extract(name)[1] for name in sorted(net.output_names())]
            return np.array(outputs[0])

    return run


def load_mnn(job: Job, threads: int) -> Any:
    import MNN

    # The converter's own command would send a log of its use, so its library is called directly.
    converted = job.folder / "model.mnn"
    call = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    flags = ["-f", "ONNX", "--modelFile", job.model.resolve(), "--MNNModel", converted]
    convert([sys.executable, "-c", call, *flags], converted)

    outputs = [output.name for output in onnx.load(job.model).graph.output]
    config = {"backend": 0, "numThread": threads, "precision": "high"}
    manager = MNN.nn.create_runtime_manager((config,))
    module = MNN.nn.load_module_from_file(
        str(converted), list(job.frame), outputs, runtime_manager=manager, shape_mutable=False
    )
    inputs = [MNN.expr.const(x, list(x.shape), MNN.expr.NCHW) for x in job.frame.values()]
    return lambda: np.array(MNN.expr.convert(module.forward(inputs)[0], MNN.expr.NCHW).read())


def checked(job: Job, run: Callable[[], Array]) -> Run:
    job.check(run())
    return run


def with_pinned_helpers(job: Job, load: Loader) -> Turn:
    """For an engine that has no setting for it: pins the threads that it starts, a core each."""
    before = threads_of_this_process()
    run = checked(job, load(job, len(CPUS)))
    helpers = sorted(threads_of_this_process() - before)
    timed = latency_turn(run, CPUS[:1])

    def turn() -> float:
        for number, thread in enumerate(helpers):
            os.sched_setaffinity(thread, [CPUS[1 + number % (len(CPUS) - 1)]])
        try:
            return timed()
        finally:
            for thread in helpers:
                os.sched_setaffinity(thread, CPUS)

    return turn


LOADERS: dict[str, Loader] = {
    "ONNX Runtime": load_onnxruntime,
    "OpenVINO": load_openvino,
    "ncnn": load_ncnn,
    "MNN": load_mnn,
}
ALONE = [f"1 thread on cpu{cpu}" for cpu in CPUS]


def latency_settings(peer: str, job: Job) -> dict[str, Turn]:
    load, count = LOADERS[peer], len(CPUS)

    def loaded(threads: int, **config: object) -> Run:
        return checked(job, load(job, threads, **config))

    turns = {}
    if peer == "ONNX Runtime":
        pinning = {"intra_op_thread_affinities": ";".join(str(cpu + 1) for cpu in CPUS[1:])}
        turns["pinned threads"] = latency_turn(loaded(count, **pinning), CPUS[:1])
        dynamic = loaded(count, dynamic_block_base="4", **pinning)
        turns["dynamic blocks"] = latency_turn(dynamic, CPUS[:1])
        turns["parallel mode"] = latency_turn(loaded(1, parallel=True))
    elif peer == "OpenVINO":
        turns["unpinned threads"] = latency_turn(loaded(count, ENABLE_CPU_PINNING=False))
    else:
        turns["pinned threads"] = with_pinned_helpers(job, load)
    turns["defaults"] = latency_turn(loaded(count))

    alone = loaded(1)
    return turns | {name: latency_turn(alone, [cpu]) for name, cpu in zip(ALONE, CPUS, strict=True)}


def replica_settings(peer: str, job: Job, cpu: int, frame_ms: float) -> dict[str, Turn]:
    """One replica. Each has a process, since not every peer lets go of Python's lock."""
    os.sched_setaffinity(0, [cpu])
    run = checked(job, LOADERS[peer](job, 1))
    rate = partial(rate_until, run, cpu)
    return {"stream": lambda: 1000 / rate(time.perf_counter() + stream_seconds(frame_ms))}
