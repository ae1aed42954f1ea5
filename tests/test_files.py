"""Cost tables and plans as people type them."""

import json
import subprocess
import sys

import pytest
from helpers import CORES, cli, cli_json, lane, refusal, save_model, save_plan, write_json

TABLE = """{"format": "parapipe-costs", "version": 1,
 "processors": [{"name": "big"}, {"name": "gpu"}],
 "operators": [
  {"name": "conv", "ms": {"big": 5, "gpu": 4}},
  {"name": "nms", "ms": {"big": 1}}],
 "edges": [
  {"from": "conv", "to": "nms", "bytes": 10}]}
"""


@pytest.fixture
def files(tmp_path):
    plan = save_plan(tmp_path / "p.json", lane([[("gpu", ["conv"])], [("big", ["nms"])]]))
    (tmp_path / "c.json").write_text(TABLE)
    return tmp_path / "c.json", plan


def test_a_byte_order_mark_and_crlf_change_nothing(files):
    expected = cli_json("estimate", *files)
    for path in files:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli_json("estimate", *files) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"gpu": 4', '"gup": 4', "c.json:4: operators[0].ms.gup: unknown processor 'gup'"),
        ('"big": 1', '"big": -1', "c.json:5: operators[1].ms.big: -1 is negative"),
        ('"big": 1', '"big": "1"', "c.json:5: operators[1].ms.big: expected a number"),
        (
            '"bytes"',
            '"byts"',
            "c.json:7: edges[0].byts: unknown field 'byts'; did you mean 'bytes'",
        ),
        ('"to": "nms"', '"to": "nsm"', "c.json:7: edges[0].to: unknown operator 'nsm'"),
        (
            "10}",
            '10},\n{"from": "nms", "to": "conv", "bytes": 1}',
            "c.json:8: edges[1]: this edge closes a cycle",
        ),
        (
            '"name": "nms"',
            '"name": "conv"',
            "c.json:5: operators[1].name: the operator 'conv' is listed twice",
        ),
        ('"gpu": 4', '"big": 4', "c.json:4: operators[0].ms.big: this field is given twice"),
        ('{"big": 1}', "{}", "c.json:5: operators[1].ms: no processor can run 'nms'"),
        ("4}},", "4}}", "c.json:5: not valid JSON"),
        ('"version": 1', '"version": 2', "c.json:1: version: version 2 needs a newer parapipe"),
        ("costs", "plan", "expected a parapipe-costs file, but this is 'parapipe-plan'"),
        (
            '"big": 5, "gpu": 4',
            '"big": 5',
            "lanes[0].stages[0].tasks[0]: processor 'gpu' cannot run",
        ),
    ],
)
def test_a_mistake_is_reported_at_its_place(files, old, new, message):
    files[0].write_text(TABLE.replace(old, new))
    assert message in refusal("estimate", *files)


def test_missing_and_swapped_files_are_named(model, plan, tmp_path):
    assert "absent.onnx: cannot open" in refusal("run", tmp_path / "absent.onnx", "--plan", plan)
    assert "absent.json: cannot open" in refusal("run", model, "--plan", tmp_path / "absent.json")
    assert "plan.json: it is cut short" in refusal("run", plan, "--plan", plan)
    assert "model.onnx:1: not valid JSON" in refusal("run", model, "--plan", model)
    assert "is not a folder" in refusal("tune", model, "-o", plan / "out")
    assert "--plan is required" in refusal("run", model)
    assert "like x=1x3x224x224" in refusal("inspect", model, "--shape", "x=1xx3")
    assert "above 0" in refusal("tune", model, "-o", tmp_path, "--time-limit", "nan")


def test_a_plan_for_another_model_or_machine_is_refused(model, tmp_path):
    cli("tune", model, "-o", tmp_path, "--time-limit", 1)
    tuned = tmp_path / "latency.json"
    other = save_model(
        tmp_path / "other.onnx", "g (float[1] x) => (float[1] y) { [stem] y = Neg(x) }"
    )
    assert "for another model: it was made for model.onnx" in refusal("run", other, "--plan", tuned)

    write_json(tuned, json.loads(tuned.read_text()) | {"machine": {"cpu": "amlogic,a311d"}})
    assert "it was tuned on 'amlogic,a311d'" in refusal("run", model, "--plan", tuned)
    for processor, operator, cause in [
        ("cpu1000", "stem", "needs cpu1000, which this machine does not have"),
        ("gpu", "stem", "this machine has no processor 'gpu'"),
        (CORES[0], "stem1", "unknown operator 'stem1'; did you mean 'stem'?"),
    ]:
        by_hand = save_plan(tmp_path / "p.json", lane([[(processor, [operator])]]))
        assert cause in refusal("run", other, "--plan", by_hand)


@pytest.mark.in_process
def test_a_signal_that_the_program_handles_does_not_end_the_reading_of_a_pipe(model, plan):
    script = """
import signal, subprocess, sys, parapipe
signal.signal(signal.SIGALRM, lambda *_: None)
slow = subprocess.Popen(["sh", "-c", 'sleep 1; cat "$0"', sys.argv[2]], stdout=subprocess.PIPE)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
parapipe.Runner(sys.argv[1], f"/dev/fd/{slow.stdout.fileno()}").close()
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    subprocess.run([sys.executable, "-c", script, model, plan], check=True)
