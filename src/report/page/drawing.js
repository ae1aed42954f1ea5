"use strict";
// What both pages draw with. Names come from the user, so they are only ever set as text.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f7ed8", "#e8862a", "#2fa36b", "#b455c8", "#d8433f", "#1fa9b8", "#a08a1e", "#e070a8"];
const SVG_TAGS = new Set(["svg", "g", "line", "path", "rect", "circle", "text", "title"]);
const byId = (id) => document.getElementById(id);

function add(parent, tag, attributes = {}, text = "") {
  const child = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function newPicture(id, label) {
  byId(id).replaceChildren();
  const width = byId(id).clientWidth;
  return [add(byId(id), "svg", { width, role: "img", "aria-label": label }), width];
}

function explain(shape, text) {
  add(shape, "title", {}, text);
  shape.addEventListener("pointerenter", () => (byId("pointed").textContent = text));
}

/** Round values from 0 to at least `most`, about `count` of them. */
function ticks(most, count) {
  const rough = Math.max(most, 1e-9) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  return Array.from({ length: Math.floor(most / step) + 2 }, (_, i) => +(i * step).toPrecision(6));
}

function drawLegend(namesAndColours) {
  byId("legend").replaceChildren();
  for (const [name, colour] of namesAndColours) {
    const item = add(byId("legend"), "span");
    add(item, "span", { class: "swatch", style: `background: ${colour}` });
    item.append(name);
  }
}

/** Draws a timeline with a row for each unit that any of the runs holds. */
function drawUnits(runs) {
  const [svg, width] = newPicture("timeline", "The tasks on each unit over time");
  const units = [...new Set(runs.flatMap((run) => run.units))];
  units.sort((a, b) => a - b);
  const row = 24;
  const longest = Math.min(14, Math.max(...units.map((unit) => data.units[unit].length)));
  const left = 12 + 7 * longest;
  const last = Math.max(1e-9, ...runs.map((run) => run.end));
  const x = (ms) => left + ((width - left - 20) * ms) / last;
  svg.setAttribute("height", row * units.length + 24);
  units.forEach((unit, i) => add(svg, "text", { x: 0, y: i * row + 15 }, data.units[unit].slice(0, longest)));
  for (const ms of ticks(last, width / 130).filter((tick) => tick <= last)) {
    add(svg, "line", { class: "grid", x1: x(ms), x2: x(ms), y1: 0, y2: row * units.length });
    add(svg, "text", { x: x(ms), y: row * units.length + 14, "text-anchor": "middle" }, `${ms} ms`);
  }
  for (const run of runs) {
    const group = add(svg, "g", { fill: run.colour, opacity: run.frame % 2 ? 0.55 : 1 });
    const length = x(run.end) - x(run.start);
    for (const unit of run.units) {
      const y = units.indexOf(unit) * row;
      add(group, "rect", { x: x(run.start), y, width: Math.max(length - 0.7, 0.6), height: row - 4 });
    }
    explain(group, `frame ${run.frame}, ${(run.end - run.start).toPrecision(3)} ms: ${run.label}`);
  }
}
