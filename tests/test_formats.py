"""The files under data/formats/ never change: every later release must read them."""

import json

import pytest
from helpers import CORES, DATA, cli, cli_json, lane, refusal, save_plan, write_json

V1 = DATA / "formats" / "v1"


@pytest.mark.parametrize("name", ["tuned.plan.json", "pipeline.plan.json"])
def test_a_plan_and_its_cost_table_still_agree(name):
    predicted = json.loads((V1 / name).read_text())["predicted"]
    assert cli_json("estimate", V1 / "measured.costs.json", V1 / name) == pytest.approx(predicted)


def test_a_split_plan_and_its_cost_table_still_agree():
    predicted = json.loads((V1 / "split.plan.json").read_text())["predicted"]
    estimated = cli_json("estimate", V1 / "divides.costs.json", V1 / "split.plan.json")
    assert estimated.pop("energy_source").startswith("modelled")
    assert estimated == pytest.approx(predicted)


def test_a_round_trip_is_still_charged_between_two_tasks_of_a_gpu(tmp_path):
    def latency_ms(*tasks):
        plan = save_plan(tmp_path / "plan.json", lane([[("gpu", task) for task in tasks]], 1))
        return cli_json("estimate", V1 / "round-trip.costs.json", plan)["latency_ms"]

    assert latency_ms(["first", "second"]) == pytest.approx(4 + 5)
    assert latency_ms(["first"], ["second"]) == pytest.approx(4 + 2 * 3 + 5)


def test_a_conversion_is_still_charged_only_where_a_tensor_cannot_stay_in_blocks(tmp_path):
    def latency_ms(*tasks):
        plan = save_plan(tmp_path / "plan.json", lane([list(tasks)], 1))
        return cli_json("estimate", V1 / "conversions.costs.json", plan)["latency_ms"]

    in_blocks = latency_ms(("half", ["first"]), ("cpu0", ["second", "third"]))
    assert in_blocks == pytest.approx(2 + 5 + 6)
    converted = latency_ms(("half", ["first", "second"]), ("cpu0", ["third"]))
    assert converted == pytest.approx(2 + 3 + 2 * (0.25 + 0.5) + 6)


def test_a_device_is_still_charged_for_its_borders_and_its_driver(tmp_path):
    def estimate(*lanes):
        return cli_json(
            "estimate", V1 / "device.costs.json", save_plan(tmp_path / "p.json", *lanes)
        )

    both = ["first", "second"]
    assert estimate(lane([[("npu", both)]], 1))["latency_ms"] == pytest.approx(1 + 10)
    cut = lane([[("npu", ["first"]), ("npu", ["second"])]], 1)
    assert estimate(cut)["latency_ms"] == pytest.approx(2 * (1 + 0.5 * 2) + 10)

    # Of every 11 ms, the driver takes 0.5 + 0.1 * 10 from the core's replica.
    replicas = estimate(lane([[("npu", both)]], 1), lane([[("cpu0", both)]], 1))
    assert replicas["fps"] == pytest.approx(1000 / 11 + 1000 / 40 * (1 - 1.5 / 11))


def test_a_plan_in_half_precision_still_opens_with_its_measured_error():
    figures = cli_json("estimate", V1 / "conversions.costs.json", V1 / "half.plan.json")
    assert figures["latency_ms"] == pytest.approx(2 + 3 + 4)


@pytest.mark.parametrize("name", ["tuned.plan.json", "split.plan.json"])
def test_a_tuned_plan_still_fits_its_model(name, tmp_path):
    """This pins the operators' names, how they divide, and the model's fingerprint."""
    plan = json.loads((V1 / name).read_text())
    del plan["machine"]
    for processor in plan["processors"]:
        processor["units"] = CORES[:1]
    plan["lanes"] = plan["lanes"][:1]
    cli("verify", V1 / "model.onnx", "--plan", write_json(tmp_path / "p.json", plan))


def test_a_soc_file_with_engines_still_opens():
    assert cli_json("devices", "--soc", V1 / "engines.soc.json")["processors"]


def test_a_soc_file_still_models_the_same_costs(tmp_path):
    cli(
        "profile",
        V1 / "model.onnx",
        "--soc",
        V1 / "board.soc.json",
        "--modelled",
        "-o",
        tmp_path / "c.json",
    )
    table = json.loads((tmp_path / "c.json").read_text())
    assert table == json.loads((V1 / "modelled.costs.json").read_text())

    # By hand: 2 * 32 * 16 * 16 * 32 * 9 operations at 20 GFLOP/s, and 100 KiB at 5 GB/s.
    left = next(operator for operator in table["operators"] if operator["name"] == "left")
    assert left["ms"]["big"] == pytest.approx(0.01 + 4718592 / 20e6 + 102400 / 5e6, rel=1e-4)
    assert left["mj"]["big"] == pytest.approx(3 * left["ms"]["big"], rel=1e-4)
    assert "npu" not in table["operators"][-1]["ms"]


@pytest.mark.parametrize("soc", ["a311d", "a1000", "rk3588"])
def test_everything_made_from_a_built_in_soc_says_modelled(soc, model, tmp_path):
    costs = tmp_path / "c.json"
    outputs = [
        cli("profile", model, "--soc", soc, "--modelled", "-o", costs).stdout,
        cli("plan", costs, "-o", tmp_path, "--time-limit", 1).stdout,
        cli("plan", costs, "-o", tmp_path, "--time-limit", 1, "--json").stdout,
        cli("estimate", costs, tmp_path / "energy.json").stdout,
        cli("estimate", costs, tmp_path / "energy.json", "--json").stdout,
        cli("inspect", costs).stdout,
        *((tmp_path / name).read_text() for name in ["c.json", "latency.json", "report.html"]),
    ]
    assert all("modelled" in output for output in outputs)


@pytest.mark.parametrize("typed", ["globalmaxpool", "GlobalMaxPool ", "GlobalMaxPool."])
def test_a_lacked_type_that_is_mistyped_is_refused(typed, tmp_path):
    soc = tmp_path / "soc.json"
    soc.write_text((V1 / "board.soc.json").read_text().replace("GlobalMaxPool", typed))
    flags = ["--soc", soc, "--modelled", "-o", tmp_path / "costs.json"]
    assert "soc.json:10: processors[1].rates.lacks" in refusal("profile", V1 / "model.onnx", *flags)


def test_a_plan_with_clocks_and_its_cost_table_still_agree():
    figures = cli_json("estimate", V1 / "clocks.costs.json", V1 / "clocks.plan.json", "--rate", 10)
    predicted = json.loads((V1 / "clocks.plan.json").read_text())["predicted"]
    assert figures.pop("at_rate") == pytest.approx(predicted.pop("at_rate"))
    assert figures == pytest.approx(predicted)

    # By hand: half the clock lengthens 0.8 of the time, at a voltage of 0.6 + 0.4 / 16.
    power = 0.5 * 0.625**2
    assert figures["latency_ms"] == pytest.approx(30 * 1.8)
    assert figures["energy_mj"] == pytest.approx(54 * (3 * power + 1.6 + 0.4 * power))


def test_contention_still_slows_replicas_by_each_others_pressure(tmp_path):
    lanes = [lane([[(name, ["first", "second"])]], 1) for name in ["big", "gpu"]]
    figures = cli_json("estimate", V1 / "clocks.costs.json", save_plan(tmp_path / "p.json", *lanes))
    assert figures["fps"] == pytest.approx(
        1000 / (30 * (1 + 0.1 * 3)) + 1000 / (20 * (1 + 0.25 * 2))
    )


def test_a_workload_still_gets_the_same_loads(tmp_path):
    found = cli_json("plan", V1 / "cameras.workload.json", "-o", tmp_path)
    assert [stream.get("fps") for stream in found["streams"]] == [10, 25, None]
    assert [stream.get("deadline_ms") for stream in found["streams"]] == [100, 40, None]
    assert found["streams"][2]["predicted"]["fps"] > 0


def test_a_deployment_still_runs_with_the_times_of_its_tasks():
    cores = ",".join(core.removeprefix("cpu") for core in CORES)
    streams = cli_json("bench", V1 / "cameras.deployment.json", "--seconds", 0.2, "--cores", cores)
    camera, follower, rest = streams["streams"]
    assert (camera["frames"], follower["rate"], "rate" in rest) == (2, 25, False)
    assert "drift" in camera


def test_a_runs_file_still_opens(tmp_path):
    files = [V1 / "clocks.costs.json", V1 / "clocks.runs.jsonl"]
    errors = cli_json("calibrate", *files, "-o", tmp_path / "c.json")["rmspe"]
    assert {name: error["runs"] for name, error in errors.items()} == {
        "fps": 2,
        "latency_ms": 1,
        "watts": 1,
    }
    assert all(error["before"] < 0.005 for error in errors.values())
