"""Valid models that shape inference, constant folding or replicas could get wrong."""

import platform

import numpy as np
import onnx
import onnxruntime as ort
import parapipe
import pytest
from helpers import (
    CORES,
    TEAM,
    assert_same,
    cli,
    cli_json,
    in_a_forked_child,
    lane,
    needs_two_cores,
    operators_of,
    refusal,
    save_alternating_plan,
    save_model,
    save_plan,
    uncut_outputs,
)
from onnx import parser


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def run_command(model, plan, frame, folder):
    np.savez(folder / "in.npz", **frame)
    cli("run", model, "--plan", plan, "--input", folder / "in.npz", "-o", folder / "out.npz")
    return dict(np.load(folder / "out.npz"))


@pytest.mark.parametrize("fixes_shape", [False, True])
def test_an_if_whose_other_branch_is_invalid_at_the_frames_size(tmp_path, fixes_shape):
    text = """g (float[1, steps, 8] x) => (float[] y) <int64[1] one = {1}> {
        h = MatMul(x, w)
        count = Shape <start = 1, end = 2> (h)
        is_single = Equal(count, one)
        chosen = If (is_single) <
            then_branch = squeezed () => (float[] s) { s = Squeeze(h, one) },
            else_branch = kept () => (float[] k) { k = Identity(h) }>
        y = Tanh(chosen)
    }"""
    model = save_model(tmp_path / "m.onnx", text, w=normal(8, 8))
    flags = ["--shape", "x=1x5x8"] if fixes_shape else []
    cli("profile", model, "-o", tmp_path / "c.json", "--soc", "a311d", "--modelled", *flags)
    cli("tune", model, "-o", tmp_path, "--time-limit", 1, *flags)
    for steps in [5] if fixes_shape else [5, 1]:
        frame = {"x": normal(1, steps, 8)}
        outputs = run_command(model, tmp_path / "latency.json", frame, tmp_path)
        assert_same(outputs, uncut_outputs(model, frame))


MISJUDGED = [
    'ConvTranspose <strides = [2, 2], output_padding = [1, 1], auto_pad = "SAME_UPPER"> (x, w)',
    'MaxPool <kernel_shape = [2, 2], dilations = [2, 2], auto_pad = "SAME_UPPER"> (x)',
    'AveragePool <kernel_shape = [3, 3], dilations = [2, 1], auto_pad = "SAME_LOWER"> (x)',
]


@pytest.mark.parametrize("node", MISJUDGED)
@pytest.mark.parametrize("processors", [CORES, [TEAM]])
def test_a_size_that_inference_gets_wrong_is_not_relied_on(tmp_path, node, processors):
    text = f"g (float[1, 4, 6, 6] x) => (float[] y) {{ a = {node} b = Sin(a) y = Cos(b) }}"
    model = save_model(tmp_path / "m.onnx", text, opset=19, w=normal(4, 3, 3, 3))
    frame = {"x": normal(1, 4, 6, 6)}
    expected = uncut_outputs(model, frame)
    inferred = onnx.shape_inference.infer_shapes(onnx.load(model)).graph.value_info[0]
    assert [d.dim_value for d in inferred.type.tensor_type.shape.dim] != list(expected["y"].shape)

    operators = cli_json("inspect", model)["operators"]
    assert not any(operator.get("divides") for operator in operators)
    tasks = [(processors[i % len(processors)], [o["name"]]) for i, o in enumerate(operators)]
    plan = save_plan(tmp_path / "p.json", lane([tasks]))
    assert_same(run_command(model, plan, frame, tmp_path), expected)


DIVISIONS = {
    "by an input": "q = Div(x, d)",
    "remainder": "wide = Unsqueeze(d, zero) q = Mod(x, wide)",
    "by a result": "square = Mul(d, d) q = Div(x, square)",
    "in a function": "q = local.Ratio(x, d)",
}


@pytest.mark.parametrize("case", DIVISIONS)
def test_no_made_up_frame_divides_an_integer_by_zero(tmp_path, case):
    text = f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (int32[64] x, int32[64] d) => (int32[] y) <int64[1] zero = {{0}}> {{
            {DIVISIONS[case]} a = Abs(q) y = Sub(a, x)
        }}
        <domain: "local", opset_import: ["" : 17]> Ratio (a, b) => (c) {{ c = Div(a, b) }}"""
    model = tmp_path / "m.onnx"
    onnx.save(parser.parse_model(text), model)
    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    frame = {"x": np.arange(64, dtype=np.int32), "d": np.full(64, -3, np.int32)}
    assert_same(run_command(model, plan, frame, tmp_path), uncut_outputs(model, frame))
    if case in ["by an input", "remainder"]:
        assert cli_json("verify", model, "--plan", plan)["equal"]
    elif platform.machine() == "x86_64":
        assert "--input" in cli("verify", model, "--plan", plan, status=1).stderr


ONLY_FOR_REAL_FRAMES = {
    "unchecked index": """g (float[1, 1, 8, 8] x) => (float[] y) <float many = {1000}> {
        scaled = Mul(x, many) places = Cast <to = 7> (scaled)
        spread = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (x, places) y = Sin(spread)
    }""",
    "function that loops": """
    g (float[1, 1, 8, 8] x) => (float[] y) <bool go = {1}, float end = {9}> {
        start = Sin(x) grown = local.Grow(start, go, end) y = Cos(grown)
    }
    <domain: "local", opset_import: ["" : 17]> Grow (a, go, end) => (b) {
        b = Loop("", go, a) <body = twice (int64 i, bool c, float[] v) => (bool more, float[] w) {
            w = Add(v, v) least = ReduceMin <keepdims = 0> (w) more = Less(least, end)
        }>
    }""",
    "branch of a misstated size": """g (float[1, 1, 8, 8] x) => (float[] y) <float zero = {0}> {
        most = ReduceMax <keepdims = 0> (x) is_lit = Greater(most, zero)
        chosen = If (is_lit) <
            then_branch = twice () => (float[1, 1, 8, 8] p) { p = Concat <axis = 0> (x, x) },
            else_branch = once () => (float[1, 1, 8, 8] q) { q = Neg(x) }>
        y = Sin(chosen)
    }""",
}


@pytest.mark.parametrize("case", ONLY_FOR_REAL_FRAMES)
def test_a_model_that_runs_on_the_users_frames_runs_cut_too(tmp_path, case):
    model = tmp_path / "m.onnx"
    heading = '<ir_version: 8, opset_import: ["" : 17, "local" : 1]>'
    onnx.save(parser.parse_model(heading + ONLY_FOR_REAL_FRAMES[case]), model)
    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    frame = {"x": np.linspace(0.01, 0.2, 64, dtype=np.float32).reshape(1, 1, 8, 8)}
    assert_same(run_command(model, plan, frame, tmp_path), uncut_outputs(model, frame))
    cli("tune", model, "--input", tmp_path / "in.npz", "-o", tmp_path, "--time-limit", 1)


@pytest.mark.in_process
def test_frames_that_feed_a_default_do_not_repeat_the_others_seeded_noise(tmp_path):
    text = """g (float[8] x, float[1] bias) => (float[8] y) {
        noise = RandomNormalLike <seed = 1.0> (x) y = Add(noise, bias)
    }"""
    model = save_model(tmp_path / "m.onnx", text, bias=np.float32([0]))
    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    frames = [{"x": normal(8)}, {"x": normal(8), "bias": np.float32([0])}] * 2
    with parapipe.Runner(model, plan) as runner:
        assert len({runner.run(frame)["y"].tobytes() for frame in frames}) == 4


def save_thresholded(path, width=6):
    text = f"""g (float[1, {width}] x, float[1] threshold, float[1] unread, int64[n] sizes)
            => (float[] y) {{
        [product] h = MatMul(x, w)
        [above] d = Sub(h, threshold)
        [shaped] y = Reshape(d, sizes)
    }}"""
    defaults = {"threshold": np.float32([0.25]), "unread": normal(1), "sizes": np.int64([2, -1])}
    return save_model(path, text, w=normal(width, width), **defaults)


FEEDS = [{}, {"threshold": np.float32([0.7])}, {"sizes": np.int64([1, 1, -1]), "unread": normal(1)}]


@pytest.mark.in_process
def test_inputs_with_defaults_may_be_fed_or_left_out(tmp_path):
    model = save_thresholded(tmp_path / "m.onnx")
    frames = [{"x": normal(1, 6)} | fed for fed in FEEDS * 2]
    expected = [uncut_outputs(model, frame) for frame in frames]
    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    with parapipe.Runner(model, plan) as runner:
        model.unlink()
        assert runner.input_names == ["x"]
        for outputs, wanted in zip(runner.map(frames), expected, strict=True):
            assert_same(outputs, wanted)
        with pytest.raises(parapipe.InputError, match="'threshold' has type float64"):
            runner.run({"x": normal(1, 6), "threshold": np.array([0.5])})
        with pytest.raises(parapipe.InputError, match="optionally 'threshold'"):
            runner.run({"x": normal(1, 6), "treshold": normal(1)})


@pytest.mark.in_process
def test_a_large_model_is_read_again_for_a_default_but_never_mixed_with_another(tmp_path):
    model = save_thresholded(tmp_path / "m.onnx", width=2048)
    frame = {"x": normal(1, 2048) / 45}
    plan = save_alternating_plan(tmp_path / "p.json", operators_of(model))
    with parapipe.Runner(model, plan) as runner:
        fed = frame | FEEDS[1]
        assert_same(runner.run(fed), uncut_outputs(model, fed))
        save_thresholded(model)
        with pytest.raises(parapipe.InputError, match="has changed since"):
            runner.run(frame | FEEDS[2])


def test_the_commands_take_frames_that_feed_defaults(tmp_path):
    model, frames = save_thresholded(tmp_path / "m.onnx"), tmp_path / "frames"
    frames.mkdir()
    for number, fed in enumerate(FEEDS):
        np.savez(frames / f"{number}.npz", x=normal(1, 6), **fed)
    tuned = cli_json("tune", model, "-o", tmp_path, "--time-limit", 1, "--input", frames)
    assert not any("dropped" in note for note in tuned["notes"])

    flags = ["--plan", tmp_path / "latency.json", "--input", frames]
    assert cli_json("verify", model, *flags)["equal"]
    cli("run", model, *flags, "-o", tmp_path / "out")
    for number, fed in enumerate(FEEDS):
        expected = uncut_outputs(model, {"x": normal(1, 6)} | fed)
        assert_same(np.load(tmp_path / f"out/{number}.npz"), expected)


NOISES = {
    "normal": "RandomNormalLike(x)",
    "uniform": "RandomUniform <shape = [256]> ()",
    "bernoulli": "Bernoulli(x)",
    "dropout": "Dropout(x, half, yes)",
    "function": "local.Noise(x)",
    "body": """If (yes) <then_branch = t () => (float[256] @t) { @t = RandomNormalLike(x) },
                         else_branch = e () => (float[256] @e) { @e = Neg(x) }>""",
    "seeded": "RandomNormalLike <seed = @.0> (x)",
}


def open_noisy_replicas(folder, kind):
    """Each lane has two tasks, and each of those draws noise with a node at the same position."""
    first, second = (NOISES[kind].replace("@.", f"{n}.").replace("@", f"v{n}") for n in (1, 2))
    text = f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[256] x) => (float[256] a, float[256] b) <float half = {{0.5}}, bool yes = {{1}}> {{
            [a] a = {first}
            [b] b = {second}
        }}
        <domain: "local", opset_import: ["" : 17]>
        Noise (like) => (noise) {{ noise = RandomNormalLike(like) }}"""
    onnx.save(parser.parse_model(text), folder / "m.onnx")
    lanes = [lane([[(core, ["a"]), (core, ["b"])]], 1) for core in CORES]
    return parapipe.Runner(folder / "m.onnx", save_plan(folder / "p.json", *lanes))


def draw(runner, count):
    frames = [{"x": np.full(256, 0.5, np.float32)}] * count
    return [noise.tobytes() for outputs in runner.map(frames) for noise in outputs.values()]


@needs_two_cores
@pytest.mark.in_process
@pytest.mark.parametrize("kind", NOISES)
def test_lanes_and_tasks_draw_independent_noise(tmp_path, kind):
    with open_noisy_replicas(tmp_path, kind) as runner:
        assert len(set(draw(runner, 200))) == 400


@pytest.mark.in_process
def test_a_stated_seed_gives_the_uncut_models_numbers_and_no_seed_fresh_ones(tmp_path):
    frame = {"x": np.full(256, 0.5, np.float32)}
    with open_noisy_replicas(tmp_path, "seeded") as runner:
        assert_same(runner.run(frame), uncut_outputs(tmp_path / "m.onnx", frame))

    with open_noisy_replicas(tmp_path, "normal") as runner:
        in_a_forked_child(lambda: (tmp_path / "childs").write_bytes(draw(runner, 1)[0]))
        with open_noisy_replicas(tmp_path, "normal") as again:
            firsts = [(tmp_path / "childs").read_bytes(), draw(runner, 1)[0], draw(again, 1)[0]]
    assert len(set(firsts)) == 3


OTHER_FORMATS = {
    "model.tflite": (b"\x1c\0\0\0TFL3" + bytes(99), "TensorFlow Lite"),
    "model.pt": (b"PK\x03\x04" + bytes(99), "zip archive"),
    "model.onnx.gz": (b"\x1f\x8b\x08" + bytes(99), "gzip"),
    "download.onnx": (b"<!DOCTYPE html><html></html>", "web page"),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_another_format_is_named(tmp_path, plan, name):
    content, words = OTHER_FORMATS[name]
    (tmp_path / name).write_bytes(content)
    assert words in refusal("run", tmp_path / name, "--plan", plan)


def test_so_is_onnx_saved_as_json(model, plan, tmp_path):
    onnx.save(onnx.load(model), tmp_path / "model.json")
    assert "ONNX written as JSON" in refusal("run", tmp_path / "model.json", "--plan", plan)


def test_so_is_onnx_runtimes_own_whatever_the_file_is_called(model, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    options.log_severity_level = 4
    ort.InferenceSession(model, options)
    message = refusal("inspect", (tmp_path / "model.ort").rename(tmp_path / "converted.onnx"))
    assert "ONNX Runtime's own format" in message and "give the .onnx file" in message
