"""Split operators in cost tables and plans."""

import json

import pytest
from helpers import (
    CORES,
    cli_json,
    lane,
    needs_two_cores,
    refusal,
    save_module,
    save_plan,
    write_json,
)


def chain(tmp_path, length=2, copy_ms_per_mb=0):
    """Operators of 100 rows that each read a row more on either side, and a last, whole one."""
    names = [f"c{i}" for i in range(length)]
    operators = [
        {
            "name": name,
            "ms": {"big": 10, "little": 30},
            "divides": [{"by": "rows", "axis": 2, "size": 100}],
        }
        for name in names
    ]
    for before, operator in zip(names, operators[1:], strict=False):
        operator["divides"][0]["reads"] = {
            before: {"axis": 2, "size": 100, "before": 1, "after": 1}
        }
    table = {
        "format": "parapipe-costs",
        "version": 1,
        "processors": [{"name": n, "copy_ms_per_mb": copy_ms_per_mb} for n in ["big", "little"]],
        "links": [{"from": "*", "to": "*", "fixed_ms": 0.5}],
        "operators": [*operators, {"name": "end", "ms": {"big": 1}}],
        "edges": [
            {"from": a, "to": b, "bytes": 10**6}
            for a, b in zip(names, [*names[1:], "end"], strict=True)
        ],
    }
    return write_json(tmp_path / "costs.json", table)


def split(operator, *spans, axis=2):
    parts = [{"name": f"{operator}#{i}", "from": a, "to": b} for i, (a, b) in enumerate(spans)]
    return {"operator": operator, "axis": axis, "parts": parts}


def plan_of(tmp_path, tasks, *splits):
    return save_plan(tmp_path / "plan.json", lane([tasks], 1) | {"splits": list(splits)})


SPLIT_CHAIN = [("big", ["c0#0", "c1#0"]), ("little", ["c0#1", "c1#1"]), ("big", ["end"])]


def test_a_part_that_computes_its_halo_waits_for_no_other(tmp_path):
    plan = plan_of(
        tmp_path, SPLIT_CHAIN, split("c0", (0, 76), (74, 100)), split("c1", (0, 75), (75, 100))
    )
    # The little one takes 26% and 25% of 30 ms; then the transfer, the join and the last operator.
    predicted = cli_json("estimate", chain(tmp_path, copy_ms_per_mb=0.25), plan)
    assert predicted["latency_ms"] == pytest.approx(15.3 + 0.5 + 0.25 + 1)


def test_without_the_halo_it_needs_its_neighbour(tmp_path):
    plan = plan_of(
        tmp_path, SPLIT_CHAIN, split("c0", (0, 75), (75, 100)), split("c1", (0, 75), (75, 100))
    )
    assert "'c1#0' needs 'c0#1', which is listed later" in refusal(
        "estimate", chain(tmp_path), plan
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (split("end", (0, 50), (50, 100)), "operator 'end' does not divide"),
        (split("c0", (0, 50), (50, 100), axis=1), "only along 2"),
        (split("c0", (0, 49), (50, 100)), "with no gap"),
        (split("c0", (0, 50), (50, 99)), "with no gap"),
        (split("c0", (0, 50), (50, 101)), "positions from 0 to 100"),
        (split("c0", (0, 100), (50, 50)), "positions from 0 to 100"),
    ],
)
def test_a_bad_split_is_refused_at_its_place(tmp_path, bad, cause):
    plan = plan_of(tmp_path, [("big", ["c0", "c1", "end"])], bad)
    message = refusal("estimate", chain(tmp_path), plan)
    assert cause in message and "splits[0]" in message


def test_a_split_operator_is_in_no_task(tmp_path):
    plan = plan_of(tmp_path, [("big", ["c0", "c1", "end"])], split("c0", (0, 50), (50, 100)))
    assert "its parts stand in its place" in refusal("estimate", chain(tmp_path), plan)


def test_the_planner_shares_a_chain_in_proportion_to_speed(tmp_path):
    costs = chain(tmp_path, length=4)
    found = cli_json("plan", costs, "-o", tmp_path / "out", "--time-limit", 20)
    latency_ms = found["latency"]["predicted"]["latency_ms"]
    assert found["bounds"]["latency_ms"] <= latency_ms < 33  # 41 uncut, and 30.75 of pure work
    assert cli_json("estimate", costs, tmp_path / "out/latency.json")["latency_ms"] == latency_ms
    whole = cli_json("plan", costs, "-o", tmp_path / "paper", "--mode", "para-only")
    assert whole["latency"]["predicted"]["latency_ms"] == 41


def latency_by_hand(table):
    """The latency of the plan in the next test, worked out from the rules in docs/formats.md."""
    a, b = CORES[:2]
    processors = {processor["name"]: processor for processor in table["processors"]}
    operators = {operator["name"]: operator for operator in table["operators"]}
    links = {(link["from"], link["to"]): link for link in table["links"]}
    megabytes = {(edge["from"], edge["to"]): edge["bytes"] / 1e6 for edge in table["edges"]}
    stem_mb, left_mb = megabytes["stem", "left"], megabytes["left", "join"]

    def task(core, *names):
        return processors[core]["task_ms"] + sum(operators[name]["ms"][core] for name in names)

    def copy(core, mb):
        return processors[core]["copy_ms_per_mb"] * mb

    def part(core, name, axis, fraction):
        whole_ms = operators[name]["ms"][core]
        (way,) = (way for way in operators[name]["divides"] if way["axis"] == axis)
        shared_ms = min(whole_ms, copy(core, way.get("shared_bytes", 0) / 1e6) / 2)
        return shared_ms + (whole_ms - shared_ms) * fraction

    def transfer(source, target, mb):
        link = links.get((source, target), {"fixed_ms": 0, "ms_per_mb": 0})
        return link["fixed_ms"] + link["ms_per_mb"] * mb

    # When each task ends. Both cores join the stem's parts, since neither waits for the other.
    stem_a = task(a) + part(a, "stem", 2, 10 / 16)
    stem_b = task(b) + part(b, "stem", 2, 6 / 16)
    left_a = max(stem_a, stem_b + transfer(b, a, stem_mb * 6 / 16))
    left_a += task(a, "right") + copy(a, stem_mb) + part(a, "left", 1, 1 / 2)
    left_b = max(stem_b, stem_a + transfer(a, b, stem_mb * 10 / 16))
    left_b += task(b) + copy(b, stem_mb) + part(b, "left", 1, 1 / 2)
    last_start = max(left_a, left_b + transfer(b, a, left_mb / 2))
    return last_start + task(a, "join", "pool") + copy(a, left_mb)


@needs_two_cores
def test_a_measured_table_predicts_the_plan_that_runs(tmp_path):
    model, costs = save_module(tmp_path / "m.onnx"), tmp_path / "costs.json"
    cli_json("profile", model, "-o", costs, "--time-limit", 2)
    table = json.loads(costs.read_text())
    (left,) = (operator for operator in table["operators"] if operator["name"] == "left")
    assert [way["by"] for way in left["divides"]] == ["channels", "rows"]
    assert left["divides"][1]["reads"] == {"stem": {"axis": 2, "size": 16, "before": 1, "after": 1}}

    tasks = [
        (CORES[0], ["stem#0"]),
        (CORES[1], ["stem#1"]),
        (CORES[0], ["left#0", "right"]),
        (CORES[1], ["left#1"]),
        (CORES[0], ["join", "pool"]),
    ]
    splits = split("stem", (0, 10), (10, 16)), split("left", (0, 16), (16, 32), axis=1)
    plan = plan_of(tmp_path, tasks, *splits)
    for processor in table["processors"]:
        processor.pop("contention", None)  # the sums by hand are of tasks that run alone
    costs.write_text(json.dumps(table))
    estimated_ms = cli_json("estimate", costs, plan)["latency_ms"]
    assert estimated_ms == pytest.approx(latency_by_hand(table), rel=1e-4)
    assert cli_json("verify", model, "--plan", plan)["equal"]


def test_an_axis_of_open_size_does_not_divide(tmp_path):
    def kinds(*flags):
        model = save_module(tmp_path / "m.onnx", batch="n")
        return [way["by"] for way in cli_json("inspect", model, *flags)["operators"][0]["divides"]]

    assert kinds() == ["channels", "rows"]
    assert kinds("--shape", "x=4x3x16x16") == ["batch", "channels", "rows"]
