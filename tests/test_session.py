"""InferenceSession beside ONNX Runtime's: without plans, with a named one, and with tuned ones."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import parapipe
import pytest
from helpers import (
    CORES,
    CPUS,
    DATA,
    cli,
    image,
    in_a_forked_child,
    lane,
    needs_two_cores,
    operators_of,
    save_alternating_plan,
    save_model,
    save_module,
    save_plan,
    write_json,
)

pytestmark = [pytest.mark.in_process, pytest.mark.filterwarnings("error")]

OPERATORS = ["stem", "left", "right", "join", "pool"]
CPU = "CPUExecutionProvider"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARAPIPE_CACHE_DIR", str(tmp_path / "cache"))


def save_open_model(path):
    proto = onnx.load(save_module(path, batch="batch"))
    proto.producer_name, proto.doc_string, proto.model_version = "by hand", "A module", 7
    onnx.helper.set_model_props(proto, {"labels": "héron,otter"})
    onnx.save(proto, path)
    return path


@pytest.fixture
def model(tmp_path):
    return save_open_model(tmp_path / "model.onnx")


@pytest.fixture(scope="module")
def tuned_cache(tmp_path_factory):
    """Plans for a batch of one. Whether they help so small a model is chance, so that is set."""
    folder = tmp_path_factory.mktemp("tuned")
    model = save_open_model(folder / "model.onnx")
    variables = os.environ | {"PARAPIPE_CACHE_DIR": str(folder / "cache")}
    cli("tune", model, "--time-limit", 3, "--shape", "x=1x3x16x16", env=variables)
    (verdict,) = folder.glob("cache/plans/*/*/verdict.json")
    write_json(verdict, json.loads(verdict.read_text()) | {"helps_a_session": True})
    return folder / "cache"


@pytest.fixture
def tuned(tuned_cache, tmp_path):
    """Puts those plans in this test's cache, and gives their folder."""
    shutil.copytree(tuned_cache / "plans", tmp_path / "cache/plans")
    (folder,) = tmp_path.glob("cache/plans/*/*")
    return folder


@pytest.fixture(params=["no plans", "a named plan", "tuned plans"])
def start(request, model):
    """Starts a session in each of the three ways, and checks at the end that it was that way."""
    keywords = {}
    if request.param == "a named plan":
        keywords["plan"] = request.getfixturevalue("plan")
    if request.param == "tuned plans":
        request.getfixturevalue("tuned")
    sessions = []

    def start(*args, **more):
        sessions.append(parapipe.InferenceSession(*args, **more, **keywords))
        return sessions[-1]

    yield start
    assert {session.runner is None for session in sessions} == {request.param == "no plans"}


def assert_as_onnxruntime(session, model, feed, options=None):
    expected = ort.InferenceSession(model, options, [CPU]).run(None, feed)
    for ours, theirs in zip(session.run(None, feed), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def frames_run(session):
    return session.runner.stats()["frames"]


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


def test_takes_the_arguments_of_onnxruntime(start, model):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    for session in [
        start(model),
        start(model.read_bytes()),
        start(str(model), options, [CPU], [{}]),
        start(path_or_bytes=model, sess_options=options, providers=[(CPU, {})]),
        start(model, None, providers=ort.get_available_providers(), disabled_optimizers=[]),
    ]:
        assert_as_onnxruntime(session, model, {"x": image()})
        assert session.runner is None or frames_run(session) > 0


def test_describes_the_model_as_onnxruntime_does(start, model):
    ours, theirs = start(model), ort.InferenceSession(model, providers=[CPU])
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_outputs()) == described(theirs.get_outputs())
    assert ours.get_providers() == [CPU]
    for field in ["producer_name", "graph_name", "description", "version", "custom_metadata_map"]:
        assert getattr(ours.get_modelmeta(), field) == getattr(theirs.get_modelmeta(), field)


@pytest.mark.parametrize("name", ["symbolic-dims", "nms-data-dependent", "scalar-tensors"])
def test_a_runner_describes_outputs_as_onnxruntime_does(name):
    model = DATA / "awkward-models" / name / "model.onnx"
    theirs = ort.InferenceSession(model, providers=[CPU]).get_outputs()
    assert described(parapipe.Runner(model).outputs) == described(theirs)


def test_output_sizes_that_the_file_leaves_open_are_inferred(tmp_path):
    model = save_model(tmp_path / "m.onnx", "g (float[2, 3] x) => (float[a, b] y) { y = Relu(x) }")
    assert parapipe.Runner(model).outputs[0].shape == [2, 3]


def test_takes_lists_and_ort_values_and_run_options(start, model):
    session, x = start(model), image()
    (expected,) = session.run(["y"], {"x": x})
    for form in [x.tolist(), ort.OrtValue.ortvalue_from_numpy(x), np.asfortranarray(x)]:
        np.testing.assert_array_equal(session.run([], {"x": form}, ort.RunOptions())[0], expected)
    assert session.runner is None or frames_run(session) == 4

    stopped = ort.RunOptions()
    stopped.terminate, stopped.log_severity_level = True, 4
    with pytest.raises(Exception, match="terminate"):
        session.run(None, {"x": x}, run_options=stopped)


def test_threads_share_a_session_and_sizes_change(start, model):
    session = start(model)
    feeds = [{"x": image(seed, batch=1 + seed % 3)} for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda feed: assert_as_onnxruntime(session, model, feed), feeds))


def test_a_forked_child_goes_on_with_a_model_in_bytes(model, plan):
    session = parapipe.InferenceSession(model.read_bytes(), plan)
    (expected,) = session.run(None, {"x": image()})
    in_a_forked_child(
        lambda: np.testing.assert_allclose(session.run(None, {"x": image()})[0], expected)
    )


def test_only_the_parent_removes_the_file_of_a_model_in_bytes(model, plan, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    sessions = [parapipe.InferenceSession(model.read_bytes(), plan)]
    in_a_forked_child(sessions.clear)
    assert len(list(tmp_path.glob("tmp*.onnx"))) == 1
    sessions.clear()
    assert list(tmp_path.glob("tmp*.onnx")) == []


def test_a_subclass_keeps_its_own_run(model, monkeypatch):
    monkeypatch.setattr(ort, "InferenceSession", parapipe.InferenceSession)

    class Counting(ort.InferenceSession):
        calls = 0

        def run(self, *args):
            self.calls += 1
            return super().run(*args)

        def get_session_options(self):
            self.runner = "its own"
            return super().get_session_options()

    session = Counting(model)
    assert session.run(None, {"x": image()})[0].shape == (1, 64, 1, 1)
    assert session.calls == 1
    assert session.get_session_options().intra_op_num_threads == 0 and session.runner == "its own"


@pytest.mark.parametrize("way", ["no plans", "a named plan", "tuned plans"])
def test_the_first_session_of_a_program_has_every_method_of_onnxruntimes(way, model, request):
    plan = str(request.getfixturevalue("plan")) if way == "a named plan" else None
    if way == "tuned plans":
        request.getfixturevalue("tuned")
    script = f"""
import onnxruntime, parapipe
session = parapipe.InferenceSession({str(model)!r}, {plan!r})
print([name for name in dir(onnxruntime.InferenceSession) if not hasattr(session, name)])
print(session.get_profiling_start_time_ns(), hasattr(session, "fly"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n0 False\n"


def test_onnxruntime_can_bind_a_session_without_plans(model):
    session = parapipe.InferenceSession(model)
    binding = ort.IOBinding(session)
    binding.bind_cpu_input("x", image())
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), session.run(None, {"x": image()}))


def test_a_model_that_no_plan_can_run_is_run(tmp_path):
    text = "g (string[n] x) => (string[n] y) { y = Identity(x) }"
    model = save_model(tmp_path / "strings.onnx", text)
    feed = {"x": np.array(["a", "b"], object)}
    assert parapipe.InferenceSession(model).run(None, feed)[0].tolist() == ["a", "b"]

    session = parapipe.InferenceSession(model, tune=True)
    with pytest.warns(UserWarning, match="could not be tuned") as caught:
        assert [session.run(None, feed)[0].tolist() for _ in range(2)] == [["a", "b"]] * 2
    assert len(caught) == 1


def test_without_plans_nothing_native_is_loaded_and_nothing_is_written(model, tmp_path):
    script = f"import parapipe, sys; parapipe.InferenceSession({str(model)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onnxruntime" in loaded and "parapipe._native" not in loaded
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "HOME"])
def test_the_command_and_a_session_agree_on_the_default_cache(
    variable, model, tmp_path, monkeypatch
):
    monkeypatch.delenv("PARAPIPE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(variable, str(tmp_path / "home"))
    # Plans that were made to order are used whatever they gain.
    said = cli("tune", model, "--time-limit", 2, "--min-fps", 1).stdout
    assert str(tmp_path / "home") in said

    variables = {"parapipe": parapipe}
    exec(said.splitlines()[-1].strip(), variables)
    assert variables["session"].runner is not None


def test_plans_are_for_one_content_and_one_set_of_cpus(model, tuned, tmp_path):
    assert parapipe.InferenceSession(shutil.copy(model, tmp_path / "copy.onnx")).runner is not None
    if len(CPUS) > 1:
        script = f"import parapipe; print(parapipe.InferenceSession({str(model)!r}).runner)"
        command = ["taskset", "-c", str(CPUS[0]), sys.executable, "-Werror", "-c", script]
        assert subprocess.check_output(command, text=True) == "None\n"

    model.write_bytes(model.read_bytes().replace(b"otter", b"stoat"))
    assert parapipe.InferenceSession(model).runner is None


def test_plans_that_gain_nothing_are_left_to_runners(model, tuned):
    write_json(tuned / "verdict.json", {"helps_a_session": False})
    assert parapipe.InferenceSession(model, tune=True).runner is None
    assert parapipe.Runner(model).inputs[0].shape == [1, 3, 16, 16]


def test_a_bad_frame_raises_what_onnxruntime_raises(model, tuned):
    ours, theirs = parapipe.InferenceSession(model), ort.InferenceSession(model, providers=[CPU])
    for names, feed in [(None, {}), (None, {"x": image().astype("f8")}), (["z"], {"x": image()})]:
        with pytest.raises(Exception) as expected:
            theirs.run(names, feed)
        with pytest.raises(expected.type):
            ours.run(names, feed)


def test_calls_with_a_named_plan_keep_their_form_and_their_errors(model, plan):
    session = parapipe.InferenceSession(model=model, plan=plan, when_full="drop", soc=None)
    assert_as_onnxruntime(session, model, {"x": image()})
    with pytest.raises(parapipe.InputError, match="no output 'z'"):
        session.run(output_names=["z"], input_feed={"x": image()})
    with pytest.raises(parapipe.InputError, match="float64"):
        session.run(None, {"x": image().astype("f8")})
    with pytest.raises(parapipe.InputError, match="absent"):
        parapipe.InferenceSession(model, "absent.json")
    with pytest.raises(TypeError, match="when_ful"):
        parapipe.InferenceSession(model, plan, when_ful="drop")


def one_warning(words, start, model, options=None):
    """Checks that a session says one thing, in all its life, and gives the right outputs."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = start()
        for _ in range(5):
            session.run(None, {"x": 0 * image()})
        for seed in range(5):
            assert_as_onnxruntime(session, model, {"x": image(seed)}, options)
    (warning,) = caught
    assert words in str(warning.message)
    return session


@needs_two_cores
def test_a_limit_on_threads_is_kept(model, plan, tmp_path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    start = lambda: parapipe.InferenceSession(model, plan, sess_options=options)  # noqa: E731
    session = one_warning("intra_op_num_threads", start, model)
    assert session.runner is None and session.get_session_options().intra_op_num_threads == 1

    on_one = save_plan(tmp_path / "one.json", lane([[(CORES[0], OPERATORS)]]))
    assert parapipe.InferenceSession(model, options, plan=on_one).runner is not None


def test_weights_that_the_options_replace_are_used(model, tuned):
    options = ort.SessionOptions()
    weights = next(w for w in onnx.load(model).graph.initializer if w.name == "w1")
    other = ort.OrtValue.ortvalue_from_numpy(1.01 * onnx.numpy_helper.to_array(weights))
    options.add_initializer("w1", other)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    one_warning(
        "change its outputs", lambda: parapipe.InferenceSession(model, options), model, options
    )


def test_a_wish_for_the_same_bits_is_kept(model, tuned):
    options = ort.SessionOptions()
    options.use_deterministic_compute = True
    start = lambda: parapipe.InferenceSession(model, options)  # noqa: E731
    assert one_warning("use_deterministic_compute", start, model).runner is None


def test_a_provider_that_is_not_used_gives_one_warning(start, model):
    providers = ["CUDAExecutionProvider", CPU]
    one_warning("CUDAExecutionProvider", lambda: start(model, providers=providers), model)


def test_damaged_plans_give_one_warning(model, tuned):
    (tuned / "throughput.json").write_text("{")
    assert (
        one_warning("tune it again", lambda: parapipe.InferenceSession(model), model).runner is None
    )
    assert parapipe.Runner(model).inputs[0].shape[0] == "batch"


def test_damaged_plans_are_replaced_if_tuning_is_asked_for(model, tuned):
    (tuned / "throughput.json").write_text("{")
    with pytest.warns(UserWarning, match="tune it again"):
        session = parapipe.InferenceSession(model, tune={"time_limit": 2, "min_fps": 1})
    session.run(None, {"x": image()})
    assert session.runner.stats()["frames"] == 1


@needs_two_cores
def test_a_limit_on_threads_is_tuned_for_if_the_other_cores_are_excluded(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    one_warning("taskset", lambda: parapipe.InferenceSession(model, options, tune=True), model)

    session = parapipe.InferenceSession(
        model, options, tune={"time_limit": 2, "exclude": CORES[1:]}
    )
    session.run(None, {"x": image()})
    assert list(session.runner.stats()["units"]) == [CORES[0]]


def test_bound_inputs_and_outputs_are_run_by_onnxruntime(model, tuned):
    session = parapipe.InferenceSession(model)
    binding = session.io_binding()
    binding.bind_cpu_input("x", image())
    binding.bind_output("y")
    with pytest.warns(UserWarning, match="only in run"):
        session.run_with_iobinding(binding)
    expected = session.run(None, {"x": image()})
    np.testing.assert_allclose(binding.copy_outputs_to_cpu(), expected, rtol=1e-3, atol=1e-4)


def test_tunes_on_its_first_frame_if_asked(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = parapipe.InferenceSession(model.name, tune={"time_limit": 2, "min_fps": 1})
    monkeypatch.chdir("/")
    assert session.runner is None and not (tmp_path / "cache/plans").exists()
    for batch in [3, 1, 3]:
        assert_as_onnxruntime(session, model, {"x": image(batch=batch)})
    assert session.runner.inputs[0].shape == [3, 3, 16, 16] and frames_run(session) == 2
    assert parapipe.InferenceSession(model, tune=True).runner is not None


@pytest.mark.parametrize("is_tuned", [False, True])
def test_runs_without_the_package_of_onnxruntime(is_tuned, model, request):
    if is_tuned:
        request.getfixturevalue("tuned")
    script = f"""
import sys, numpy
sys.modules["onnxruntime"] = None
import parapipe
session = parapipe.InferenceSession(open({str(model)!r}, "rb").read(), providers=[{CPU!r}])
print(session.get_modelmeta().version, session.get_outputs()[0].shape)
for batch in 1, 2:
    print(session.run(None, {{"x": numpy.ones((batch, 3, 16, 16)).tolist()}})[0].shape)
assert session.runner.stats()["frames"] == {1 if is_tuned else 2}
"""
    said = subprocess.check_output([sys.executable, "-Werror", "-c", script], text=True)
    assert said.splitlines() == ["7 ['batch', 64, 1, 1]", "(1, 64, 1, 1)", "(2, 64, 1, 1)"]


class OnlyDlpack:
    """Another library's tensor, which NumPy can read in no other way."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **keywords):
        if self.device != (1, 0):
            raise BufferError("it is on a GPU")
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.device


def test_a_runner_takes_and_gives_dlpack(model):
    with parapipe.Runner(model) as runner:
        expected = runner.run({"x": image()})["y"]
        for array in [image(), np.asfortranarray(image())]:
            output = runner.run({"x": OnlyDlpack(array)})["y"]
            np.testing.assert_array_equal(output, expected)
        assert np.shares_memory(np.from_dlpack(OnlyDlpack(output)), output)
        with pytest.raises(parapipe.InputError, match=r"'x'.*on a GPU"):
            runner.run({"x": OnlyDlpack(image(), device=(2, 0))})


def test_a_session_takes_dlpack(start, model):
    session = start(model)
    (expected,) = session.run(None, {"x": image()})
    np.testing.assert_array_equal(session.run(None, {"x": OnlyDlpack(image())})[0], expected)


def test_the_outputs_come_in_the_models_order(tmp_path):
    text = "g (float[2] x) => (float[2] z, float[2] a) { [n] z = Neg(x) [r] a = Relu(z) }"
    model = save_model(tmp_path / "two.onnx", text)
    plan = save_alternating_plan(tmp_path / "plan.json", operators_of(model))
    assert_as_onnxruntime(parapipe.InferenceSession(model, plan), model, {"x": [1, -2]})


def test_the_names_of_the_package_are_all_there():
    assert all(hasattr(parapipe, name) and name in dir(parapipe) for name in parapipe.__all__)
    assert Path(parapipe.__file__).with_name("py.typed").exists()
