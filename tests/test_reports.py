"""What the commands print for people and for spreadsheets: verdicts, summaries, bars and CSV."""

import csv
import io
import json
import os
import pty
import subprocess

import pytest
from helpers import DATA, cli, cli_json, refusal, save_workload, write_json

V1 = DATA / "formats/v1"


def rows_of(*args):
    return list(csv.DictReader(io.StringIO(cli(*args, "--csv").stdout)))


def test_the_verdict_is_the_ratio_of_what_was_measured(model, tmp_path):
    tuned = cli_json("tune", model, "-o", tmp_path / "out", "--time-limit", 3)
    verdict = tuned["verdict"]
    (theirs,) = [o["measured"] for o in tuned["others"] if o["name"] == verdict["baseline"]]
    ratios = {
        "latency": theirs["latency_ms"] / tuned["latency"]["measured"]["latency_ms"],
        "throughput": tuned["throughput"]["measured"]["fps"] / theirs["fps"],
    }
    for end, ratio in ratios.items():
        assert verdict[end]["speedup"] == pytest.approx(ratio, rel=0.01)
    assert "times as fast as with ONNX Runtime's defaults" in verdict["text"]
    assert verdict["line"].endswith(f'("{model}", plan="{tmp_path / "out"}")')


def on_a_terminal(*args):
    ours, theirs = pty.openpty()
    command = ["parapipe", *map(str, args)]
    variables = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=variables):
        os.close(theirs)
        shown = b""
        try:
            while part := os.read(ours, 4096):
                shown += part
        except OSError:  # the terminal has closed
            os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_bar_and_a_pipe_does_not(model, tmp_path):
    command = ["tune", model, "-o", tmp_path / "out", "--time-limit", 2]
    shown = on_a_terminal(*command)
    assert "\r[###" in shown and " of 2 s" in shown
    report = shown.rpartition("\r\x1b[K")[2].splitlines()
    assert not any(" of 2 s" in line for line in report)
    assert "times as fast" in report[-3] and "parapipe.InferenceSession" in report[-1]
    assert " of 2 s" not in cli(*command).stderr


def test_a_workload_is_not_kept_in_the_cache(model, tmp_path):
    workload = save_workload(tmp_path / "w.json", {"name": "a", "model": str(model)})
    assert "needs -o" in refusal("tune", workload)


def test_inspect_is_a_summary_unless_asked(model):
    summary, listing = cli("inspect", model).stdout, cli("inspect", model, "--verbose").stdout
    assert "output y: float32 1x64x1x1" in summary and "2 Conv, " in summary
    assert "5 operators in 3 subgraphs, 1 of them fan-in" in summary
    assert "left" not in summary and "left" in listing


def test_csv_has_the_figures_of_the_json(tmp_path):
    command = ["plan", V1 / "modelled.costs.json", "-o", tmp_path]
    plans, rows = cli_json(*command)["plans"], rows_of(*command)
    assert len(rows) > len(plans) > 0
    for plan, row in zip(plans, rows, strict=False):
        assert row["plan"].endswith((plan["name"], plan["name"] + ")"))
        assert float(row["frames/s"]) == pytest.approx(plan["predicted"]["fps"], rel=0.01)
        assert float(row["latency gap %"]) == pytest.approx(100 * plan["gap"]["latency"], abs=0.1)
    assert "excludes" in refusal(*command, "--csv", "--json")


def test_each_table_comes_as_csv(model, plan, tmp_path):
    assert rows_of("devices")[0]["measured speed %"].isdigit()
    assert float(rows_of("bench", model, "--plan", plan, "--frames", 5)[0]["p50 ms"]) > 0
    assert rows_of("bench", model, "--plan", plan, "--frames", 5)[0]["p99 ms"] == ""
    modelled = rows_of("profile", model, "--soc", "a311d", "--modelled", "-o", tmp_path / "c.json")
    assert "big" in [row["processor"] for row in modelled]
    fitted = ["calibrate", V1 / "clocks.costs.json", V1 / "clocks.runs.jsonl", "-o", tmp_path / "f"]
    assert rows_of(*fitted)


def one_operator_on(name, path):
    processor = {"name": name, "kind": "cpu"}
    operator = {"name": "only", "ms": {name: 1}}
    table = {"format": "parapipe-costs", "version": 1, "processors": [processor]}
    return write_json(path, table | {"operators": [operator], "edges": []})


def test_names_stay_text_in_csv(tmp_path):
    name = '=HYPERLINK("a,b")\nnext'
    costs = one_operator_on(name, tmp_path / "c.json")
    assert rows_of("plan", costs, "-o", tmp_path)[0]["plan"] == f"uncut on {name}"

    workload = save_workload(tmp_path / "w.json", {"name": "=1+1", "costs": "c.json", "fps": 1})
    assert rows_of("plan", workload, "-o", tmp_path / "out")[0]["stream"] == "'=1+1"


def test_compare_gives_what_plan_gives_for_each_mode_and_mapper(tmp_path):
    costs = V1 / "modelled.costs.json"
    compared = cli_json("compare", costs)
    assert "modelled" in compared["basis"]
    searches = {(s["mode"], s["mapper"], s["aim"]): s["predicted"] for s in compared["searches"]}
    assert len(searches) == len(rows_of("compare", costs)) == 2 + 1 + 3 * 7

    for (mode, mapper, aim), predicted in searches.items():
        flags = ["--mode", mode, "--mapper", mapper or "auto"]
        alone = cli_json("plan", costs, "-o", tmp_path, *flags)[aim]["predicted"]
        assert predicted["latency_ms"] == pytest.approx(alone["latency_ms"]), (mode, mapper)


def test_compare_profiles_a_model_first(model):
    flags = ["--soc", "a311d", "--modelled", "--mode", "para-only", "--exclude", "gpu"]
    compared = cli_json("compare", model, *flags)
    assert len(compared["searches"]) == 7 and "gpu" not in json.dumps(compared)
    assert "for a model" in refusal("compare", V1 / "modelled.costs.json", "--soc", "a311d")
