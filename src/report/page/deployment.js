// The page of a deployment: its streams, and all their tasks on one timeline.
const colourOf = (stream) => COLOURS[stream % COLOURS.length];

byId("basis").textContent = `The figures are ${data.basis}.`;
data.table.forEach((cells, row) => {
  const line = add(byId("streams"), "tr");
  for (const cell of cells) add(line, row === 0 ? "th" : "td", {}, cell);
});
for (const remark of data.remarks) add(byId("remarks"), "p", {}, remark);
byId("timeline-note").textContent =
  `It is ${data.costs}, with all cameras starting at once. Every other frame is paler. Point at a task for its name.`;
drawLegend(data.streams.map((name, stream) => [name, colourOf(stream)]));

const runs = data.runs.map((run) => ({
  ...run,
  colour: colourOf(run.stream),
  label: `${data.streams[run.stream]}, on ${run.processor}`,
}));
addEventListener("resize", () => drawUnits(runs));
drawUnits(runs);
