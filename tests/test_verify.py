"""What `verify` says when outputs hold no numbers, and when labels flip."""

import numpy as np
import pytest
from helpers import cli, cli_json, operators_of, save_alternating_plan, save_model


def verify(folder, outputs, nodes, *flags, status):
    model = save_model(folder / "m.onnx", f"g (float[1, 80] x) => ({outputs}) {{ {nodes} }}")
    plan = save_alternating_plan(folder / "p.json", operators_of(model))
    command = ["verify", model, "--plan", plan, *flags]
    return cli(*command, status=status), cli_json(*command, status=status)


ALL_NAN = "level = Log(x) y = Softmax(level)"
NOTHING_TO_COMPARE = {
    "NaN": ("float[1, 80] y", ALL_NAN),
    "NaN or infinite": ("float[1, 80] y, int64[1, 80] label", f"{ALL_NAN} label = ArgMax(y)"),
    "empty": ("int64[2, n] y", "none = Sub(x, x) y = NonZero(none)"),
    "random": ("float[1, 80] y", "n = RandomNormalLike(x) y = Add(x, n)"),
}


@pytest.mark.parametrize("reason", NOTHING_TO_COMPARE)
def test_comparing_nothing_does_not_pass(tmp_path, reason):
    done, document = verify(tmp_path, *NOTHING_TO_COMPARE[reason], status=1)
    assert f"nothing was compared: output 'y' is {reason}" in done.stderr
    assert "--input" in done.stderr and "match" not in done.stdout
    assert not document["equal"] and len(document["not_compared"]) == 1


@pytest.mark.parametrize(
    ("outputs", "nodes"),
    [
        ("int64[1, 1] label", f"{ALL_NAN} label = ArgMax <axis = 1> (y)"),
        ("int64[2, n] y, int64 label", "none = Sub(x, x) y = NonZero(none) label = Size(y)"),
    ],
)
def test_nor_do_labels_chosen_among_nans_or_the_count_of_nothing(tmp_path, outputs, nodes):
    done, _ = verify(tmp_path, outputs, nodes, status=1)
    assert "output 'label' is 0 throughout" in done.stderr


def test_a_label_that_is_rightly_zero_does(tmp_path):
    nodes = "level = Sub(x, x) label = ArgMax <axis = 1> (level)"
    assert verify(tmp_path, "int64[1, 1] label", nodes, status=0)[1]["not_compared"] == []


def test_frames_that_give_numbers_do(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 80), np.float32))
    _, document = verify(
        tmp_path, "float[1, 80] y", ALL_NAN, "--input", tmp_path / "x.npy", status=0
    )
    assert document["equal"] and document["not_compared"] == []


def test_one_output_without_numbers_is_named_beside_a_match(tmp_path):
    done, _ = verify(tmp_path, "float[1, 80] y, float[1, 80] z", f"{ALL_NAN} z = Neg(x)", status=0)
    assert "some values were not compared: output 'y' is NaN" in done.stdout


def test_tune_says_that_it_could_not_check_its_plans(tmp_path):
    model = save_model(tmp_path / "m.onnx", f"g (float[1, 80] x) => (float[] y) {{ {ALL_NAN} }}")
    notes = cli_json("tune", model, "-o", tmp_path, "--time-limit", 1)["notes"]
    assert any("nothing was compared" in note for note in notes)
