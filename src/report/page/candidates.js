// The results that the run could have given: speed against the task's figure.

function showCandidates() {
  const points = (report?.candidates ?? []).map((each) => ({ ...each, figure: each.task?.value ?? each.sqnr_db }));
  if (points.length < 2) return;
  byId("choice").hidden = false;
  const [width, height, left, right, top, bottom] = [760, 260, 64, 150, 20, 44];
  const scale = (values, from, to) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = (high - low) * 0.08 || 0.05;
    return { low, high, at: (value) => from + ((value - low + margin) / (high - low + 2 * margin)) * (to - from) };
  };
  const x = scale(points.map((each) => each.speedup), left, width - right);
  const y = scale(points.map((each) => each.figure), height - bottom, top);
  const label = (words, at, anchor) => svg("text", { x: at[0], y: at[1], "text-anchor": anchor }, words);
  const metric = points[0].task?.value == null ? "SQNR in dB" : points[0].task.metric;
  const plot = byId("choice-plot");
  plot.setAttribute("viewBox", `0 0 ${width} ${height}`);
  plot.append(
    svg("path", { class: "axes", d: `M${left} ${top}V${height - bottom}H${width - right}` }),
    label("Speed over float", [(left + width - right) / 2, height - 6], "middle"),
    label(metric, [left, top - 8], "start"),
    ...[x.low, x.high].map((value) => label(`${value.toFixed(2)}×`, [x.at(value), height - bottom + 16], "middle")),
    ...[y.low, y.high].map((value) => label(value.toPrecision(4), [left - 6, y.at(value) + 4], "end")),
  );
  for (const each of points) {
    const [cx, cy] = [x.at(each.speedup), y.at(each.figure)];
    const account = `${each.speedup.toFixed(2)}× float, ${metric} ${each.figure.toPrecision(4)}`;
    plot.append(
      svg("circle", { cx, cy, r: 5, class: each.flags ? "other" : "chosen" }, svg("title", {}, account)),
      label(each.flags || each.name, [cx + 9, cy + 4], "start"),
    );
  }
}
