"""`plan` on a cost table that is large for its time limit. bench/large_tables.py has the times."""

import json

from helpers import cli, write_json


def save_wide_table(path, width):
    names = ["in", *(f"op{i}" for i in range(width)), "out"]
    pairs = [pair for name in names[1:-1] for pair in [("in", name), (name, "out")]]
    return write_json(
        path,
        {
            "format": "parapipe-costs",
            "version": 1,
            "processors": [{"name": "a"}, {"name": "b"}],
            "operators": [{"name": name, "ms": {"a": 1, "b": 1}} for name in names],
            "edges": [{"from": a, "to": b, "bytes": 0} for a, b in pairs],
        },
    )


def test_a_limit_that_cannot_be_kept_is_announced_first_and_the_plan_is_still_good(tmp_path):
    costs = save_wide_table(tmp_path / "costs.json", 20_000)
    result = cli("plan", costs, "-o", tmp_path / "out", "--time-limit", 0.01)
    assert "over the time limit of 0.01 s" in result.stderr.splitlines()[0]
    assert result.stderr.count("over the time limit") == 1

    plan = json.loads((tmp_path / "out" / "latency.json").read_text())
    assert plan["predicted"]["latency_ms"] == 1 + 10_000 + 1


def test_a_limit_that_is_ample_is_not_mentioned(tmp_path):
    costs = save_wide_table(tmp_path / "costs.json", 2)
    assert "time limit" not in cli("plan", costs, "-o", tmp_path, "--time-limit", 500).stderr
