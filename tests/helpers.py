"""What the Python tests share: the command, small models and hand-written plans."""

import json
import os
import shutil
import signal
import subprocess
import traceback
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper, parser

DATA = Path(__file__).parent / "data"
CPUS = sorted(os.sched_getaffinity(0))[:2]
CORES = [f"cpu{cpu}" for cpu in CPUS]
TEAM = "cpu" + ",".join(map(str, CPUS))
needs_two_cores = pytest.mark.skipif(len(CPUS) < 2, reason="needs two cores")


def cli(*args, status=0, **options):
    command = ["parapipe", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == status, f"{' '.join(command)}\n{result.stderr}"
    return result


def cli_json(*args, status=0):
    return json.loads(cli(*args, "--json", status=status).stdout)


def refusal(*args):
    """The one message with which the command refuses its input."""
    result = cli(*args, status=2)
    assert result.stdout == ""
    (message,) = result.stderr.splitlines()
    return message


def build_folder():
    """The build that the command on PATH belongs to."""
    return Path(shutil.which("parapipe")).parents[1]


def threads():
    return {int(path.name) for path in Path("/proc/self/task").iterdir()}


def in_a_forked_child(check):
    """Fails unless `check` passes in a child. One that hangs is ended after two minutes."""
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1))
    return path


def save_model(path, text, opset=17, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, path)
    return path


def save_module(path, side=16, batch="1"):
    """A stem, two branches and their join."""
    random = np.random.default_rng(0)
    shapes = {"w0": (32, 3, 3, 3), "w1": (32, 32, 3, 3), "w2": (32, 32, 3, 3)}
    return save_model(
        path,
        f"""module (float[{batch}, 3, {side}, {side}] x) => (float[{batch}, 64, 1, 1] y) {{
            [stem] s = Conv <pads = [1, 1, 1, 1]> (x, w0)
            t = Relu(s)
            [left] l = Conv <pads = [1, 1, 1, 1]> (t, w1)
            [right] r = Conv <pads = [1, 1, 1, 1]> (t, w2)
            [join] j = Concat <axis = 1> (l, r)
            [pool] y = GlobalMaxPool(j)
        }}""",
        **{k: random.standard_normal(v, np.float32) / 8 for k, v in shapes.items()},
    )


def image(seed=0, side=16, batch=1):
    return np.random.default_rng(seed).standard_normal((batch, 3, side, side), np.float32)


def operators_of(model):
    return [operator["name"] for operator in cli_json("inspect", model)["operators"]]


def lane(stages, frames_in_flight=2):
    """Each stage is a list of (processor, operators)."""
    return {
        "frames_in_flight": frames_in_flight,
        "stages": [{"tasks": [{"processor": p, "operators": o} for p, o in s]} for s in stages],
    }


def save_plan(path, *lanes):
    return write_json(path, {"format": "parapipe-plan", "version": 1, "lanes": list(lanes)})


def save_workload(path, *streams):
    return write_json(path, {"format": "parapipe-workload", "version": 1, "streams": list(streams)})


def save_deployment(path, *streams):
    return write_json(path, {"format": "parapipe-deployment", "version": 1, "streams": streams})


def save_alternating_plan(path, operators):
    """Changes processor at every operator."""
    tasks = [(CORES[i % len(CORES)], [name]) for i, name in enumerate(operators)]
    return save_plan(path, lane([tasks]))


def uncut_outputs(model, frame):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, frame), strict=True))


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    assert sorted(actual) == sorted(expected)
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], wanted, rtol=rtol, atol=atol, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name)
