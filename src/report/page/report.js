// The page of one model: its front, and how each plan runs.
let chosen = 0;

function selects(element, index) {
  element.setAttribute("data-plan", index);
  element.setAttribute("tabindex", 0);
  element.addEventListener("click", () => choose(index));
  element.addEventListener("keydown", (event) => event.key === "Enter" && choose(index));
}

/** Draws a grid that reaches all the points, and returns the picture with its two scales. */
function drawAxes(id, across, up, points) {
  const [svg, width] = newPicture(id, `${up} against ${across}`);
  const [left, right, top, bottom] = [52, width - 24, 30, Math.min(320, 0.8 * width)];
  svg.setAttribute("height", bottom + 44);
  const xs = ticks(Math.max(...points.map((point) => point[0])), width / 130);
  const ys = ticks(Math.max(...points.map((point) => point[1])), 5);
  const x = (value) => left + ((right - left) * value) / xs.at(-1);
  const y = (value) => bottom - ((bottom - top) * value) / ys.at(-1);
  for (const value of xs) {
    add(svg, "line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: bottom });
    add(svg, "text", { x: x(value), y: bottom + 16, "text-anchor": "middle" }, value);
  }
  for (const value of ys) {
    add(svg, "line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) });
    add(svg, "text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value);
  }
  add(svg, "text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, across);
  add(svg, "text", { x: 0, y: 16 }, up);
  return { svg, x, y };
}

/** Plots frame rate against a cost. `pointsOf` gives where a plan is, and where it was predicted. */
function drawPlot(id, cost, pointsOf) {
  const shown = [...data.plans.entries()].filter(([, plan]) => pointsOf(plan).length > 0);
  if (shown.length === 0) return;
  const { svg, x, y } = drawAxes(id, cost, "frames/s", shown.flatMap(([, plan]) => pointsOf(plan)));

  let line = "";
  let best = 0;
  const front = shown.filter(([, plan]) => plan.command).map(([, plan]) => pointsOf(plan)[0]);
  for (const at of front.sort((a, b) => a[0] - b[0])) {
    if (at[1] <= best) continue;
    line += line ? `H${x(at[0])}V${y(at[1])}` : `M${x(at[0])} ${y(at[1])}`;
    best = at[1];
  }
  add(svg, "path", { class: "frontier", d: line });
  for (const [index, plan] of shown.reverse()) {
    const group = add(svg, "g", { class: plan.command ? "front" : "other" });
    const [at, predicted] = pointsOf(plan);
    const [cx, cy] = [x(at[0]), y(at[1])];
    if (predicted) {
      const [px, py] = [x(predicted[0]), y(predicted[1])];
      add(group, "line", { class: "predicted", x1: cx, y1: cy, x2: px, y2: py });
      add(group, "circle", { class: "predicted", cx: px, cy: py, r: 3.5 });
    }
    if (plan.baseline) add(group, "rect", { class: "mark", x: cx - 5, y: cy - 5, width: 10, height: 10 });
    else add(group, "circle", { class: "mark", cx, cy, r: plan.command ? 6 : 4 });
    add(group, "title", {}, (plan.baseline || plan.name) + (plan.clocks ? `, ${plan.clocks} MHz` : ""));
    selects(group, index);
  }
}

function drawTimeline(plan, colourOf) {
  drawUnits(plan.lanes.flatMap((lane) => lane.runs.map(([frame, task, start, end]) => {
    const { processor, operators } = lane.tasks[task];
    const more = operators.length > 1 ? ` and ${operators.length - 1} more` : "";
    const label = `${data.graph.operators[operators[0]].name}${more}`;
    return { frame, start, end, label, units: data.processors[processor].units, colour: colourOf.get(processor) };
  })));
}

/** A column for each depth, in which a chain keeps its height. Columns wrap into rows. */
function layOut(width) {
  const { operators, order } = data.graph;
  const places = [];
  const columns = [];
  for (const op of order) {
    const before = operators[op].after.map((earlier) => places[earlier]);
    const column = Math.max(-1, ...before.map((place) => place.column)) + 1;
    const taken = (columns[column] ??= new Set());
    let slot = before.length ? Math.min(...before.map((place) => place.slot)) : 0;
    while (taken.has(slot)) slot++;
    taken.add(slot);
    places[op] = { column, slot };
  }
  const pitch = operators.length > 300 ? 13 : 20;
  const across = Math.max(4, Math.floor((width - pitch) / pitch));
  const tops = [pitch / 2];
  for (let first = 0; first < columns.length; first += across) {
    const slots = Math.max(...columns.slice(first, first + across).map((taken) => Math.max(...taken)));
    tops.push(tops.at(-1) + (slots + 2.2) * pitch);
  }
  for (const place of places) {
    place.row = Math.floor(place.column / across);
    place.x = ((place.column % across) + 1) * pitch;
    place.y = tops[place.row] + place.slot * pitch;
  }
  return { places, pitch, height: tops.at(-1) };
}

function drawGraph(plan, colourOf) {
  const [svg, width] = newPicture("graph", "The operators, coloured by processor");
  const { operators } = data.graph;
  const { places, pitch, height } = layOut(width);
  svg.setAttribute("height", height);
  const where = operators.map(() => []);
  for (const task of plan.lanes[0].tasks) for (const op of task.operators) where[op].push(task.processor);

  let edges = "";
  operators.forEach(({ after }, op) => {
    for (const [from, to] of after.map((earlier) => [places[earlier], places[op]])) {
      const bend = to.y === from.y && to.x - from.x > pitch ? -0.6 * pitch : 0;
      edges += from.row === to.row
        ? `M${from.x} ${from.y}C${to.x - pitch / 2} ${from.y + bend} ${to.x - pitch} ${to.y + bend} ${to.x} ${to.y}`
        : `M${from.x} ${from.y}h${0.8 * pitch}M${to.x} ${to.y}h${-0.8 * pitch}`;
    }
  });
  add(svg, "path", { class: "edge", d: edges });
  const longest = Math.max(1e-9, ...operators.map((operator) => operator.ms));
  operators.forEach(({ name, ms }, op) => {
    const { x, y } = places[op];
    const r = pitch * (0.2 + 0.28 * Math.sqrt(ms / longest));
    const group = add(svg, "g", { class: "operator" });
    const rim = (turn) => `${x + r * Math.sin(2 * Math.PI * turn)} ${y - r * Math.cos(2 * Math.PI * turn)}`;
    where[op].forEach((processor, i, all) => {
      const fill = colourOf.get(processor);
      const d = `M${x} ${y}L${rim(i / all.length)}A${r} ${r} 0 0 1 ${rim((i + 1) / all.length)}Z`;
      if (all.length === 1) add(group, "circle", { cx: x, cy: y, r, fill });
      else add(group, "path", { d, fill });
    });
    explain(group, `${name} on ${where[op].map((processor) => data.processors[processor].name).join(" and ")}`);
  });
}

function choose(index) {
  const plan = data.plans[(chosen = index)];
  for (const element of document.querySelectorAll("[data-plan]")) {
    element.classList.toggle("chosen", +element.getAttribute("data-plan") === index);
  }
  byId("name").textContent = plan.baseline && plan.baseline !== plan.name ? `${plan.baseline}: ${plan.name}` : plan.name;
  byId("bottleneck").textContent = plan.bottleneck ?? "The model, uncut, as ONNX Runtime runs it by itself.";
  byId("clocks").textContent = plan.clocks ? `Its clocks are ${plan.clocks} MHz.` : "";
  byId("command").textContent = plan.command
    ? [...plan.clock_commands, plan.command].join("\n")
    : "It is not on the front, so no file was written for it.";
  byId("details").hidden = !plan.lanes;
  if (!plan.lanes) return;
  const used = [...new Set(plan.lanes.flatMap((lane) => lane.tasks.map((task) => task.processor)))];
  used.sort((a, b) => a - b);
  const few = data.processors.length <= COLOURS.length;
  const colourOf = new Map(used.map((processor, i) => [processor, COLOURS[few ? processor : i % COLOURS.length]]));
  drawLegend(used.map((processor) => [data.processors[processor].name, colourOf.get(processor)]));
  byId("pointed").textContent = "";
  drawTimeline(plan, colourOf);
  drawGraph(plan, colourOf);
}

document.title = `parapipe: ${data.title}`;
byId("title").textContent = data.title;
byId("basis").textContent =
  `The figures are ${data.basis}. Blue is the Pareto front, and squares are baselines. ` +
  (data.basis === "measured" ? "A ring is where a plan was predicted to be. " : "") +
  (data.table[0].includes("mJ/frame") ? "A blue dot under the line of one plot is there for the other. " : "") +
  "Click a plan to see how it runs.";
byId("timeline-note").textContent = `It is ${data.costs}. Every other frame is paler.`;
data.table.forEach((cells, row) => {
  const line = add(byId("plans"), "tr");
  for (const cell of cells) add(line, row === 0 ? "th" : "td", {}, cell);
  if (row > 0) selects(line, row - 1);
});
for (const remark of data.remarks) add(byId("remarks"), "p", {}, remark);

let drawnWidth = 0;
function draw() {
  if (drawnWidth === document.body.clientWidth) return;
  drawnWidth = document.body.clientWidth;
  drawPlot("plot", "latency, ms", (plan) => (plan.predicted ? [plan.at, plan.predicted] : [plan.at]));
  drawPlot("energy", data.rate ? `mJ a frame, at ${data.rate} frames/s` : "mJ a frame", (plan) =>
    plan.energy === undefined ? [] : [[plan.energy, plan.at[1]]]);
  choose(chosen);
}
addEventListener("resize", draw);
draw();
