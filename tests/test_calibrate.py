"""`calibrate` on the runs of a made-up board, and `bench --record` on real ones."""

import copy
import itertools
import json
import random
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import CORES, DATA, cli, cli_json, lane, refusal, save_plan, write_json

V1 = DATA / "formats" / "v1"
NAMES = [f"op{i}" for i in range(6)]
STEPS = {"big": [500, 1000, 1500, 2000], "little": [600, 1200, 1800]}
WATTS = {"big": 2.5, "gpu": 1.2, "little": 0.5}


def table_of(times, **fields):
    return {
        "format": "parapipe-costs",
        "version": 1,
        "processors": [{"name": name} for name in times],
        "clocks": [{"name": name, "units": [name], "mhz": mhz} for name, mhz in STEPS.items()],
        "operators": [
            {"name": name, "ms": {p: ms[i] for p, ms in times.items()}}
            for i, name in enumerate(NAMES)
        ],
        "edges": [{"from": a, "to": b, "bytes": 1e6} for a, b in itertools.pairwise(NAMES)],
    } | fields


CRUDE = table_of({"big": [10] * 6, "gpu": [10] * 6, "little": [40] * 6})


def board():
    """What the runs come from."""
    times = {
        "big": [12, 18, 6, 4, 30, 9],
        "gpu": [9, 8, 7, 3, 33, 12],
        "little": [50, 80, 25, 20, 55, 20],
    }
    table = table_of(times, idle_w=2.0)
    for processor, sensitivity in zip(table["processors"], [0.1, 0.15, 0.25], strict=True):
        processor["contention"] = {"sensitivity": sensitivity}
    table["clocks"][0] |= {"shares": {"big": 0.8, "gpu": 0.1}, "idle_w": 0.4, "low_voltage": 0.6}
    for operator in table["operators"]:
        operator["mj"] = {p: WATTS[p] * ms for p, ms in operator["ms"].items()}
    return table


def pipeline(order, cuts, clocks):
    ends = [0, *cuts, len(NAMES)]
    stages = [[(p, NAMES[a:b])] for p, a, b in zip(order, ends, ends[1:], strict=False) if a < b]
    lanes = [lane(stages, len(stages))]
    return {"format": "parapipe-plan", "version": 1, "lanes": lanes, "clocks": clocks}


def draw_plans(seed, count, orders):
    draw = random.Random(seed)
    return [
        pipeline(
            draw.choice(orders),
            sorted(draw.choices(range(len(NAMES) + 1), k=2)),
            {name: draw.choice(mhz) for name, mhz in STEPS.items()},
        )
        for _ in range(count)
    ]


def predict(folder, table, plans):
    costs = write_json(folder / "predicting.json", table)
    return [cli_json("estimate", costs, write_json(folder / "plan.json", p)) for p in plans]


def runs_on(folder, table, plans, with_power=False):
    """Each figure is off by a per cent or so."""
    noise = random.Random(0)
    runs = []
    for plan, real in zip(plans, predict(folder, table, plans), strict=True):
        measured = {"fps": real["fps"] * noise.gauss(1, 0.01)}
        if with_power:
            measured["watts"] = real["energy_mj"] * real["fps"] / 1000 * noise.gauss(1, 0.01)
        runs.append(plan | {"measured": measured})
    return runs


def save_runs(path, runs):
    path.write_text("".join(json.dumps(run) + "\n" for run in runs))
    return path


def calibrate(folder, table, runs):
    files = [write_json(folder / "start.json", table), save_runs(folder / "runs.jsonl", runs)]
    report = cli_json("calibrate", *files, "-o", folder / "fitted.json")
    return json.loads((folder / "fitted.json").read_text()), report


def rmspe(folder, table, truth, plans, figure="fps"):
    ours, real = ([p[figure] for p in predict(folder, t, plans)] for t in (table, truth))
    return np.sqrt(np.mean((np.divide(ours, real) - 1) ** 2))


USUAL = [["big", "gpu", "little"]]
OTHERS = [["gpu", "big", "little"], ["little", "big", "gpu"], ["gpu", "little", "big"]]
UNSEEN = draw_plans(1, 30, USUAL)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return runs_on(tmp_path_factory.mktemp("runs"), board(), draw_plans(0, 150, USUAL), True)


def test_a_crude_table_comes_to_predict_other_plans(runs, tmp_path):
    fitted, report = calibrate(tmp_path, CRUDE, runs)
    assert rmspe(tmp_path, CRUDE, board(), UNSEEN) > 0.25
    assert rmspe(tmp_path, fitted, board(), UNSEEN) < 0.03
    assert rmspe(tmp_path, fitted, board(), UNSEEN, "energy_mj") < 0.04
    assert fitted["source"] == "calibrated"

    fps, watts = report["rmspe"]["fps"], report["rmspe"]["watts"]
    assert fps["held_out_by"] == "cut" and fps["fitted"] < fps["held_out"] < fps["before"] / 2
    assert watts["before"] is None and watts["held_out"] < 0.03
    assert report["suspect_lines"] == []
    dots = ElementTree.parse(report["plot"]).findall(".//{*}circle")
    assert len(dots) == 2 * len(runs)


def test_a_few_bad_runs_are_named_and_change_little(runs, tmp_path):
    spoilt = copy.deepcopy(runs)
    for line, factor in [(3, 10), (40, 0.1), (41, 0.4), (77, 3), (150, 0.02)]:
        spoilt[line - 1]["measured"]["fps"] *= factor
    spoilt[9]["measured"]["watts"] *= 1000

    fitted, report = calibrate(tmp_path, CRUDE, spoilt)
    assert report["suspect_lines"] == [3, 10, 40, 41, 77, 150]
    assert rmspe(tmp_path, fitted, board(), UNSEEN) < 0.03
    assert rmspe(tmp_path, fitted, board(), UNSEEN, "energy_mj") < 0.04


def test_frame_rates_alone_carry_a_table_over_to_another_board(tmp_path):
    other = board()
    draw = random.Random(0)
    for operator in other["operators"]:
        for name, speed in {"big": 1.3, "gpu": 0.8, "little": 1.15}.items():
            operator["ms"][name] *= speed * draw.lognormvariate(0, 0.2)
    other["processors"][1] |= {"border_ms_per_mb": 3, "contention": {"sensitivity": 0.02}}

    fitted, _ = calibrate(tmp_path, board(), runs_on(tmp_path, other, draw_plans(2, 60, OTHERS)))
    unseen = draw_plans(3, 30, OTHERS)
    assert rmspe(tmp_path, board(), other, unseen) > 0.15
    assert rmspe(tmp_path, fitted, other, unseen) < 0.07


def test_the_error_held_out_shows_what_the_fit_cannot_know(tmp_path):
    """Each cut is a processor alone, so without it that processor keeps its crude times."""
    clocks = [{"big": mhz} for mhz in STEPS["big"]]
    plans = [pipeline([p], [], c) for p in ["big", "gpu"] for c in clocks]
    _, report = calibrate(tmp_path, CRUDE, runs_on(tmp_path, board(), plans))
    assert report["rmspe"]["fps"]["fitted"] < 0.03
    assert report["rmspe"]["fps"]["held_out"] == report["rmspe"]["fps"]["before"]


def test_a_power_that_cannot_be_held_out_is_owned_up_to(tmp_path):
    plans = [pipeline(["big"], [], {"big": mhz}) for mhz in STEPS["big"]]
    plans.append(pipeline(["gpu"], [], {}))
    _, report = calibrate(tmp_path, CRUDE, runs_on(tmp_path, board(), plans, True))
    assert "power leaves out 1 run " in " ".join(report["notes"])


def test_energies_of_zero_are_fitted_like_unknown_ones(runs, tmp_path):
    zeros = copy.deepcopy(CRUDE)
    for operator in zeros["operators"]:
        operator["mj"] = dict.fromkeys(WATTS, 0)
    fitted, _ = calibrate(tmp_path, zeros, runs)
    assert rmspe(tmp_path, fitted, board(), UNSEEN, "energy_mj") < 0.04


def test_what_the_runs_say_nothing_about_stays(tmp_path):
    start = board() | {"note": "mine"}
    start["operators"][2]["note"] = "fused"
    start["links"] = [{"from": "*", "to": "little", "fixed_ms": 2, "note": "guessed"}]
    plan = pipeline(["big", "gpu"], [2], {})
    measured = {"fps": 10, "task_ms": [60, 100]}
    fitted, report = calibrate(tmp_path, start, [plan | {"measured": measured}])

    assert predict(tmp_path, fitted, [plan])[0]["fps"] == pytest.approx(10, rel=0.03)
    for i, (before, after) in enumerate(zip(start["operators"], fitted["operators"], strict=True)):
        ran_on = "big" if i < 2 else "gpu"
        assert [p for p in WATTS if after["ms"][p] != before["ms"][p]] == [ran_on]
        assert {p: after["mj"][p] / after["ms"][p] for p in WATTS} == pytest.approx(WATTS, rel=1e-3)
    assert fitted["clocks"] == start["clocks"] and fitted["idle_w"] == start["idle_w"]
    assert fitted["processors"][2]["contention"] == start["processors"][2]["contention"]
    to_little = [link for link in fitted["links"] if link["to"] == "little"]
    assert [(link["fixed_ms"], link["note"]) for link in to_little] == [(2, "guessed")] * 2
    delayed = {(link["from"], link["to"]) for link in fitted["links"] if link["fixed_ms"] > 0}
    assert delayed == {("big", "little"), ("gpu", "little"), ("big", "gpu")}
    assert (fitted["note"], fitted["operators"][2]["note"]) == ("mine", "fused")
    assert report["rmspe"]["fps"]["held_out"] is None and "'little'" in " ".join(report["notes"])


GOOD = pipeline(["big"], [], {"big": 1000}) | {"measured": {"fps": 5}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(GOOD)[:-9], "not valid JSON"),
        (json.dumps(GOOD).replace("op3", "op9"), "unknown operator 'op9'"),
        (json.dumps(GOOD | {"measured": {"fps": 0}}), "measured.fps: expected a number above 0"),
        (json.dumps(GOOD | {"measured": {"fps": "5"}}), "expected a number"),
        (json.dumps(GOOD | {"measured": {"watts": 3}}), "'fps' is missing"),
        (json.dumps(GOOD | {"measured": {"fps": 5, "wats": 3}}), "did you mean 'watts'"),
        (json.dumps(GOOD | {"measured": {"fps": 5, "task_ms": [1, 2]}}), "1, but found 2"),
        (json.dumps(GOOD | {"measured": None}), "'measured' is missing"),
        (json.dumps(GOOD | {"clocks": {"big": 1234}}), "no clock of 1234 MHz; it has 500, 1000"),
        (json.dumps(GOOD | {"clocks": {"Big": 500}}), "did you mean 'big'"),
        (json.dumps(GOOD, indent=1), "each run on one line"),
        ("[]", "not a parapipe-plan"),
    ],
)
def test_a_bad_line_is_refused_with_its_number(line, cause, tmp_path):
    costs = write_json(tmp_path / "costs.json", CRUDE)
    before = costs.read_text()
    (tmp_path / "runs.jsonl").write_text(f"{json.dumps(GOOD)}\n\n{line}\n")
    message = refusal("calibrate", costs, tmp_path / "runs.jsonl", "-o", costs)
    assert "runs.jsonl:3:" in message and cause in message
    assert costs.read_text() == before


def test_runs_as_windows_saves_them_give_the_same_table(runs, tmp_path):
    clean, _ = calibrate(tmp_path, CRUDE, runs[:20])
    lines = ["// the first board", *map(json.dumps, runs[:10]), " ", *map(json.dumps, runs[10:20])]
    (tmp_path / "runs.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    cli(
        "calibrate", tmp_path / "start.json", tmp_path / "runs.jsonl", "-o", tmp_path / "start.json"
    )
    assert json.loads((tmp_path / "start.json").read_text()) == clean


def test_too_many_runs_or_none_are_refused_and_the_runs_are_never_overwritten(tmp_path):
    costs = write_json(tmp_path / "costs.json", CRUDE)
    file = save_runs(tmp_path / "runs.jsonl", [GOOD] * 10_001)
    assert "limit of 10000 runs" in refusal("calibrate", costs, file, "-o", costs)
    assert "would be overwritten" in refusal("calibrate", costs, file, "-o", file)
    assert "would be overwritten" in refusal("calibrate", costs, file, "-o", costs, "--plot", file)
    file.write_text("\n// nothing yet\n")
    assert "no run" in refusal("calibrate", costs, file, "-o", costs)


def test_bench_records_runs_that_calibrate_reads(model, plan, tmp_path):
    costs, file = tmp_path / "costs.json", tmp_path / "new" / "runs.jsonl"
    cli("profile", model, "-o", costs, "--time-limit", 3)
    uncut = save_plan(
        tmp_path / "uncut.json", lane([[(CORES[0], ["stem", "left", "right", "join", "pool"])]], 1)
    )
    flags = ["--frames", 50, "--record", file]
    first = cli_json("bench", model, "--plan", plan, *flags)
    file.write_text(file.read_text().rstrip())  # as some editors leave it
    cli("bench", model, "--plan", uncut, *flags, "--power-command", "echo 3.5")

    cut, whole = (json.loads(line) for line in file.read_text().splitlines())
    assert cut["lanes"] == json.loads(plan.read_text())["lanes"]
    assert cut["measured"]["fps"] == first["fps"] and len(cut["measured"]["task_ms"]) == 5
    assert whole["measured"]["watts"] == pytest.approx(3.5)
    assert 0 < whole["measured"]["task_ms"][0] <= 1000 / whole["measured"]["fps"] * 1.05

    errors = cli_json("calibrate", costs, file, "-o", costs)["rmspe"]
    assert errors["fps"]["runs"] == errors["latency_ms"]["runs"] == 2
    ratios = [
        cli_json("estimate", costs, its_plan)["fps"] / run["measured"]["fps"]
        for its_plan, run in [(plan, cut), (uncut, whole)]
    ]
    error = np.sqrt(np.mean((np.array(ratios) - 1) ** 2))
    assert errors["fps"]["fitted"] == pytest.approx(error, rel=1e-3, abs=1e-3)


def test_bench_records_only_where_that_spoils_nothing(model, plan, tmp_path):
    bench = ["bench", model, "--plan", plan, "--record"]
    costs = write_json(tmp_path / "costs.json", CRUDE)
    assert "this is not a run" in refusal(*bench, costs)
    assert "would be overwritten" in refusal(*bench, plan)
    assert "--rate" in refusal(*bench, tmp_path / "runs.jsonl", "--rate", 30)
    assert json.loads(costs.read_text()) == CRUDE


def test_a_run_of_another_model_is_refused(tmp_path):
    run = json.loads((V1 / "tuned.plan.json").read_text())
    run["model"]["fingerprint"] = "another"
    file = save_runs(tmp_path / "runs.jsonl", [run])
    message = refusal("calibrate", V1 / "measured.costs.json", file, "-o", tmp_path / "out.json")
    assert "runs.jsonl:1: model: this run is of another model" in message
