// The panel beside the graph: the selected node, and each quantized tensor that it touches.

const MOST_FIGURES = 24;
const MOST_NAMES = 6;

/** Counts are on a log scale, or the rare values that decide a range would not show. */
function histogram({ histogram: counts, seen, range }) {
  const [width, height] = [360, 44];
  const [low, high] = [Math.min(seen[0], range?.[0] ?? Infinity), Math.max(seen[1], range?.[1] ?? -Infinity)];
  const x = (value) => 1 + ((value - low) / (high - low || 1)) * (width - 2);
  const step = (seen[1] - seen[0]) / counts.length;
  const tallest = Math.log1p(largest(counts, 1));
  const bars = { kept: "", clipped: "" };
  counts.forEach((count, i) => {
    if (count === 0) return;
    const [from, to] = [seen[0] + i * step, seen[0] + (i + 1) * step];
    const outside = range && (from + step / 2 < range[0] || from + step / 2 > range[1]) && step > 0;
    const [wide, tall] = [Math.max(0.85 * (x(to) - x(from)), 0.8), (Math.log1p(count) / tallest) * (height - 2)];
    bars[outside ? "clipped" : "kept"] += `M${x(from)} ${height}v${-tall}h${wide}v${tall}z`;
  });
  const label = (at, anchor, words) => svg("text", { x: at, y: height + 13, "text-anchor": anchor }, words);
  return svg(
    "svg",
    { class: "histogram", viewBox: `0 0 ${width} ${height + 16}`, role: "img", "aria-label": "Histogram" },
    range && svg("rect", { class: "range", x: x(range[0]), width: x(range[1]) - x(range[0]), height }),
    Object.entries(bars).map(([name, d]) => svg("path", { class: name, d })),
    range && svg("path", { class: "limit", d: range.map((end) => `M${x(end)} 0V${height}`).join("") }),
    label(0, "start", number(low)),
    label(width / 2, "middle", range ? "values and chosen range, log counts" : "codes, log counts"),
    label(width, "end", number(high)),
  );
}

function someOf(items) {
  const shown = items.slice(0, MOST_NAMES).flatMap((item, i) => (i > 0 ? [", ", item] : [item]));
  return items.length > MOST_NAMES ? [...shown, ` and ${items.length - MOST_NAMES} more`] : shown;
}

function sharing(site) {
  const { sites: all, shared_by: causes } = site.quantizer;
  const jump = (other) => {
    select(other.box);
    canvas.focus({ preventScroll: true });
  };
  const others = all.filter((other) => other !== site);
  const buttons = others.map((other) => html("button", { type: "button", onclick: () => jump(other) }, shortened(other.value, 40)));
  const because = causes.length > 0 ? [", because of ", ...someOf(causes)] : [];
  return html("p", { class: "sharing" }, "Shared with ", someOf(buttons), because);
}

function siteFigure(site, role) {
  const { quantizer, clipping } = site;
  const values = clipping ?? site.codes;
  const clipped = clipping?.clipped > 0 && html("span", { class: "bad" }, ` · ${percent(clipping.clipped)} clipped`);
  return html(
    "figure",
    {},
    html("figcaption", {}, html("b", {}, role), " ", html("span", { class: "name", title: site.value }, shortened(site.value, 40)), clipped),
    html("p", { class: "muted" }, `Q${quantizer.id}: ${gridOf(quantizer)}`),
    isShared(quantizer) && sharing(site),
    values && histogram(values),
  );
}

/** By site, what it is to the box. A layer's output comes after its activation. */
function rolesAt(box) {
  const roles = new Map();
  for (const site of sitesOn(box.inputs)) roles.set(site, "Input");
  for (const each of box.row?.box === box ? box.row.boxes : [box]) {
    for (const site of sitesOn(each.outputs)) roles.set(site, "Output");
  }
  for (const site of box.sites) roles.set(site, capitalised(site.quantizer.kind));
  return [...roles];
}

function rowDetails(row) {
  const figure = ([key, label]) =>
    html("div", { style: `--tone: ${css(harmTone(row[key], key))}` }, html("dt", {}, label), html("dd", {}, decibels(row[key])));
  const check = html("input", { id: "pick", type: "checkbox", onchange: () => togglePicked(row) });
  check.checked = state.picked.has(row);
  return [
    row.box !== state.box && html("p", { class: "muted" }, `Measured as part of ${row.node}`),
    row.rescaled && html("p", { class: "muted" }, "Its channels were equalised, and the figures allow for that."),
    row.tensor != null && html("dl", {}, Object.entries(MEASURES).map(figure)),
    html("p", {}, html("label", {}, check, " Pick, to leave it float")),
  ];
}

function showDetails() {
  const { box, row } = state;
  if (!box && !row) return;
  const roles = box ? rolesAt(box) : [];
  const reason = [box?.owner && `inside ${box.owner}`, box?.reason].filter(Boolean).join("; ");
  const kind = [(box ?? row).op, " ", box?.precision && precisionChip(box.precision), " "];
  const panel = byId("details");
  panel.replaceChildren();
  fillIn(panel, {}, [
    html("h3", { class: "name" }, box?.name ?? row.node),
    html("p", {}, kind, html("span", { class: "muted" }, reason)),
    row ? rowDetails(row) : [],
    roles.slice(0, MOST_FIGURES).map(([site, role]) => siteFigure(site, role)),
    roles.length > MOST_FIGURES && html("p", { class: "muted" }, `And ${roles.length - MOST_FIGURES} more tensors`),
  ]);
  panel.scrollTop = 0;
}

function setUpDetails() {
  on("select", showDetails);
  on("paint", showDetails);
  on("pick", () => byId("pick") && (byId("pick").checked = state.picked.has(state.row)));
}
