"""Models of kinds that have broken other graph cutters; data/awkward-models/index.tsv says how."""

import csv
import json

import numpy as np
import pytest
from helpers import DATA, assert_same, cli, cli_json, refusal, save_alternating_plan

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
    for plan in [by_hand, *(entry["file"] for entry in tuned["plans"])]:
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


def test_inspect_says_why_it_cannot_cut():
    for name, reason in [
        ("if-captures-outer", "control flow"),
        ("qdq-int8-conv", "quantised group"),
    ]:
        assert reason in cli("inspect", FOLDER / name / "model.onnx").stdout
