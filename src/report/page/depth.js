// The chart of error along the network. Each series is a few paths, however many layers there are.

const chart = byId("chart");
const charted = rows.filter((row) => Object.keys(MEASURES).some((key) => (row[key] ?? UNCHANGED_DB) < UNCHANGED_DB));
const CHART = { left: 56, right: 16, top: 18, bottom: 24 };

function chartScales() {
  const figures = charted.flatMap((row) => Object.keys(MEASURES).map((key) => row[key] ?? UNCHANGED_DB));
  const inexact = figures.filter((db) => db < UNCHANGED_DB);
  const worst = Math.min(10 * Math.floor(least(inexact) / 10), 70);
  const best = Math.max(Math.min(10 * Math.ceil(largest(inexact) / 10), worst + 70), worst + 20);
  const step = (chart.clientWidth - CHART.left - CHART.right) / charted.length;
  const height = chart.clientHeight - CHART.top - CHART.bottom;
  const x = (index) => CHART.left + (index + 0.5) * step;
  const y = (db) => CHART.top + clamp((db - worst) / (best - worst), 0, 1) * height;
  return { worst, best, step, x, y };
}

function chartAxes({ worst, best, y }) {
  const right = chart.clientWidth - CHART.right;
  const parts = [
    svg("text", { x: CHART.left, y: chart.clientHeight - 8 }, "inputs"),
    svg("text", { x: right, y: chart.clientHeight - 8, "text-anchor": "end" }, "outputs"),
  ];
  for (let db = worst; db <= best; db += 10) {
    parts.push(svg("path", { class: "grid", d: `M${CHART.left} ${y(db)}H${right}` }));
    parts.push(svg("text", { x: CHART.left - 8, y: y(db) + 4, "text-anchor": "end" }, `${db} dB`));
  }
  return parts;
}

function chartSeries({ best, step, x, y }) {
  const points = (key) => charted.flatMap((row, i) => ((row[key] ?? UNCHANGED_DB) < UNCHANGED_DB ? [[x(i), row[key]]] : []));
  const width = clamp(0.7 * step, 1.5, 22);
  const bars = new Map();
  for (const [at, db] of points("effect_db").sort((a, b) => b[1] - a[1])) {
    const fill = css(harmTone(Math.round(db), "effect_db"));
    bars.set(fill, `${bars.get(fill) ?? ""}M${at - width / 2} ${y(best)}V${y(db)}h${width}V${y(best)}z`);
  }
  const line = points("accumulated_db").map(([at, db], i) => `${i > 0 ? "L" : "M"}${at} ${y(db)}`);
  return [
    ...[...bars].map(([fill, d]) => svg("path", { class: "effect", fill, d })),
    svg("path", { class: "alone", d: points("alone_db").map(([at, db]) => `M${at} ${y(db)}h0`).join("") }),
    svg("path", { class: "accumulated", d: line.join("") }),
  ];
}

function setUpDepth() {
  byId("depth").hidden = charted.length === 0;
  if (charted.length === 0) return;
  const untried = charted.filter((row) => row.effect_db == null).length;
  if (untried > 0) byId("untried").textContent = `The effect at the outputs was not measured for ${counted(untried, "node")}.`;
  let scales;
  const cursor = svg("g");
  function pointAt(row) {
    const index = charted.indexOf(row);
    if (index < 0) return cursor.replaceChildren();
    const x = scales.x(index);
    const anchor = x > chart.clientWidth / 2 ? "end" : "start";
    const words = shortened(row.node, 70) + (row.effect_db == null ? "" : `: ${decibels(row.effect_db)} at the outputs`);
    cursor.replaceChildren(
      svg("path", { class: "cursor", d: `M${x} 2V${scales.y(scales.best)}` }),
      svg("text", { class: "label", x: x + (anchor === "end" ? -6 : 6), y: 11, "text-anchor": anchor }, words),
    );
  }
  const rowAt = (index) => charted[clamp(index, 0, charted.length - 1)];
  const under = (event) => rowAt(Math.floor((event.clientX - chart.getBoundingClientRect().left - CHART.left) / scales.step));
  chart.addEventListener("pointermove", (event) => pointAt(under(event)));
  chart.addEventListener("pointerleave", () => pointAt(state.row));
  chart.addEventListener("click", (event) => selectRow(under(event)));
  listenToKeys(chart, {
    ArrowLeft: () => selectRow(rowAt(charted.indexOf(state.row) - 1)),
    ArrowRight: () => selectRow(rowAt(charted.indexOf(state.row) + 1)),
    " ": () => togglePicked(state.row),
  });
  on("select", () => pointAt(state.row));
  on("paint", () => {
    scales = chartScales();
    chart.replaceChildren(...chartAxes(scales), ...chartSeries(scales), cursor);
    pointAt(state.row);
  });
}
