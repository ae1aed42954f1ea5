"""report.html in headless Chromium, through `./dev test-engines`."""

import html
import json
import re
import subprocess

import pytest
from helpers import DATA, cli_json, save_workload, write_json

HOSTILE = '</script><img src=x onerror="document.title=1"><!--&amp;'
PROBE = """<script>
const rows = document.querySelectorAll("tr[data-plan]");
const count = (selector) => document.querySelectorAll(selector).length;
const text = (id) => document.getElementById(id).textContent;
const boxOf = (element) => element.getBoundingClientRect();
const seen = [...rows].map((row) => {
  row.click();
  const dots = [...document.querySelectorAll(".operator")].map(boxOf);
  return {command: text("command"), bottleneck: text("bottleneck"), tasks: count("#timeline rect"),
          clocks: text("clocks"),
          places: new Set(dots.map((box) => [box.x, box.y].join())).size,
          smallest: Math.min(...dots.map((box) => box.width)),
          overflow: Math.max(...dots.map((box) => box.right)) - boxOf(document.body).right};
});
const facts = {seen, title: text("title"), marks: count("#plot .mark"), images: count("img"),
               byEnergy: count("#energy .mark"),
               names: document.querySelector(".operator title").textContent,
               scroll: document.body.scrollWidth - document.body.clientWidth,
               requests: performance.getEntriesByType("resource").length};
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(facts);
</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    names = [HOSTILE, *(f"op{i}" for i in range(1, 801))]
    edges = [(4 * m, 4 * m + b) for m in range(200) for b in (1, 2, 3)]
    edges += [(4 * m + b, 4 * m + 4) for m in range(200) for b in (1, 2, 3)]
    table = {
        "format": "parapipe-costs",
        "version": 1,
        "name": HOSTILE,
        "processors": [{"name": "big"}, {"name": "<b>gpu"}],
        "operators": [
            {"name": name, "ms": {"big": 1 + i % 5, "<b>gpu": 1 + i % 3}}
            for i, name in enumerate(names)
        ],
        "edges": [{"from": names[a], "to": names[b], "bytes": 1} for a, b in edges],
    }
    found = cli_json("plan", write_json(folder / "c.json", table), "-o", folder, "--time-limit", 3)
    return folder / "report.html", found


def look_at(page, width, tmp_path, probe=PROBE):
    narrowed = page.read_text().replace("<h1", f"<style>body {{width: {width}px}}</style><h1", 1)
    (tmp_path / "page.html").write_text(narrowed + probe)
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"]
    command += ["--window-size=1200,900", "--dump-dom", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))


@pytest.mark.parametrize("width", [340, 1100])
def test_every_plan_can_be_looked_at(report, width, tmp_path):
    page, found = report
    facts = look_at(page, width, tmp_path)

    assert facts["title"] == HOSTILE and facts["names"].startswith(HOSTILE)
    assert facts["images"] == facts["requests"] == facts["scroll"] == facts["byEnergy"] == 0
    assert facts["marks"] == len(facts["seen"]) == len(found["plans"] + found["others"])
    for plan, seen in zip(found["plans"], facts["seen"], strict=False):
        assert plan["file"] in seen["command"] and seen["bottleneck"] == plan["bottleneck"]
        assert seen["tasks"] > 0 and seen["places"] == 801
        assert seen["smallest"] >= 5 and seen["overflow"] <= 0


def test_the_front_is_also_shown_by_energy_with_each_plans_clocks(tmp_path):
    costs = DATA / "formats/v1/clocks.costs.json"
    found = cli_json("plan", costs, "-o", tmp_path, "--min-fps", 10)
    facts = look_at(tmp_path / "report.html", 340, tmp_path)

    assert facts["byEnergy"] == len(found["plans"] + found["others"]) and facts["scroll"] == 0
    for plan, seen in zip(found["plans"], facts["seen"], strict=False):
        assert f"cores {plan['clocks']['cores']}," in seen["clocks"]
        assert all(command in seen["command"] for command in plan.get("clock_commands", []))


@pytest.mark.parametrize("width", [340, 1100])
def test_a_deployments_streams_are_on_one_timeline(width, tmp_path):
    probe = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const facts = {legend: all("#legend > span").map((item) => item.textContent),
               colours: new Set(all("#timeline g").map((task) => task.getAttribute("fill"))).size,
               rows: all("#streams tr").length, images: all("img").length,
               scroll: document.body.scrollWidth - document.body.clientWidth};
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(facts);
</script>"""
    costs = str(DATA / "formats/v1/modelled.costs.json")
    names = [HOSTILE, "rear", "side"]
    streams = [{"name": name, "costs": costs, "fps": 100} for name in names]
    cli_json("plan", save_workload(tmp_path / "w.json", *streams), "-o", tmp_path)
    facts = look_at(tmp_path / "report.html", width, tmp_path, probe)
    assert facts == {"legend": names, "colours": 3, "rows": 4, "images": 0, "scroll": 0}
