"""Models of kinds that have broken other graph cutters; data/awkward-models/index.tsv says how."""

import csv
import json

import numpy as np
import pytest
from helpers import (
    DATA,
    TEAM,
    assert_same,
    cli,
    cli_json,
    lane,
    refusal,
    save_alternating_plan,
    save_model,
    save_plan,
)

FOLDER = DATA / "awkward-models"
with (FOLDER / "index.tsv").open() as index:
    VALID = {r["name"]: r for r in csv.DictReader(index, delimiter="\t") if r["rtol"] != "-"}

BAD = {
    "truncated-file": ["model.onnx", "cut short", "not an ONNX model"],
    "empty-file": ["model.onnx", "empty"],
    "git-lfs-pointer": ["model.onnx", "Git LFS pointer"],
    "cycle": ["cycle", "add1"],
    "undefined-tensor": ["'nowhere'", "'add1'"],
    "missing-external-data": ["absent.bin"],
    "unknown-operator": ["Mystery", "org.example"],
}


@pytest.mark.parametrize("name", VALID)
def test_gives_the_same_outputs_cut_at_every_operator_and_tuned(name, tmp_path):
    model, frame = FOLDER / name / "model.onnx", ["--input", FOLDER / name / "input.npz"]
    cli("profile", model, "-o", tmp_path / "profile.json", "--time-limit", 0.1)
    table = json.loads((tmp_path / "profile.json").read_text())
    operators = [operator["name"] for operator in table["operators"]]
    assert len(operators) > 1 or name == "single-node"

    tuned = cli_json("tune", model, "-o", tmp_path, "--time-limit", 1, *frame)
    assert not any("dropped" in note for note in tuned["notes"])
    by_hand = save_alternating_plan(tmp_path / "by-hand.json", operators)
    cli("verify", model, "--plan", by_hand, *frame)
    on_a_team = save_plan(tmp_path / "team.json", lane([[(TEAM, [op]) for op in operators]]))
    for plan in [by_hand, on_a_team, *(entry["file"] for entry in tuned["plans"])]:
        cli("run", model, "--plan", plan, *frame, "--output", tmp_path / "out.npz")
        tolerances = {key: float(VALID[name][key]) for key in ["rtol", "atol"]}
        assert_same(
            np.load(tmp_path / "out.npz"), np.load(FOLDER / name / "expected.npz"), **tolerances
        )


@pytest.mark.parametrize("name", BAD)
@pytest.mark.parametrize("command", ["inspect", "profile", "tune"])
def test_a_bad_file_is_refused_with_its_cause(name, command, tmp_path):
    output = [] if command == "inspect" else ["-o", tmp_path / "out"]
    message = refusal(command, FOLDER / "bad" / name / "model.onnx", *output)
    for words in BAD[name]:
        assert words in message
    assert not list(tmp_path.iterdir())


def save_convolution(path, attributes):
    text = f"""g (float[1, 16, 8, 8] x) => (float[1, 32, h, w] y) {{
        [c] t = Conv <{attributes}> (x, k)
        y = Neg(t)
    }}"""
    return save_model(path, text, k=np.ones((32, 16, 1, 1), np.float32))


@pytest.mark.parametrize(("name", "value"), [("group", "0"), ("strides", "[1, 0]")])
def test_a_divisor_of_zero_is_refused(name, value, tmp_path):
    message = refusal("inspect", save_convolution(tmp_path / "m.onnx", f"{name} = {value}"))
    assert f"node 'c' has 0 in its attribute '{name}'" in message


def test_more_groups_than_channels_are_not_split_by_channels(tmp_path):
    model = save_convolution(tmp_path / "m.onnx", "group = 64")
    operator = cli_json("inspect", model)["operators"][0]
    assert [way["by"] for way in operator["divides"]] == ["rows"]


def test_inspect_says_why_it_cannot_cut():
    for name, reason in [
        ("if-captures-outer", "control flow"),
        ("qdq-int8-conv", "quantised group"),
    ]:
        assert reason in cli("inspect", FOLDER / name / "model.onnx").stdout
