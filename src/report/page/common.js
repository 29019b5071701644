// The data, the state that the views share, and small tools. Text enters the document only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { boxes, links, sites, quantizers, comparison, report } = data;
const summary = report ?? comparison;

const UNCHANGED_DB = 100;
const MEASURES = { effect_db: "At the outputs", alone_db: "Alone", accumulated_db: "Accumulated" };
const MOST_SITES_ON_LINK = 8;
const HARM_SPAN_DB = 30;

/** Ties boxes, links and sites to each other. */
function connectGraph() {
  const clipping = new Map(comparison.clipping.map((each) => [each.node, each]));
  boxes.forEach((box, index) => Object.assign(box, { index, inputs: [], outputs: [] }));
  quantizers.forEach((quantizer, id) => Object.assign(quantizer, { id, sites: quantizer.sites.map((i) => sites[i]) }));
  for (const site of sites) {
    Object.assign(site, { quantizer: quantizers[site.quantizer], clipping: clipping.get(site.node), links: [] });
  }
  for (const link of links) {
    Object.assign(link, { from: boxes[link.from], to: boxes[link.to], site: sites[link.site] });
    link.from.outputs.push(link);
    link.to.inputs.push(link);
    link.sites = [];
    for (let site = link.site; site && link.sites.length < MOST_SITES_ON_LINK; site = sites[site.before]) {
      link.sites.unshift(site);
      site.links.push(link);
      site.box ??= link.from;
    }
  }
  for (const box of boxes) {
    box.sites = box.sites.map((index) => sites[index]);
    for (const site of box.sites) site.box ??= box;
  }
}

/** A row is a measured node of the float model with what follows it, or a layer that was not measured. */
function makeRows() {
  const named = new Map(boxes.filter((box) => box.precision).map((box) => [box.name, box]));
  const all = comparison.layers.map((layer) => {
    const own = [...new Set([layer.node, ...layer.computed_by])].map((name) => named.get(name));
    const free = own.filter((box) => box && !box.row);
    const main = (layer.layer && free.find((box) => box.layer)) || free.find((box) => !box.layer);
    // Layers that matched nothing are computed on the way, and keep rows of their own.
    const row = { ...layer, box: main, boxes: free.filter((box) => box === main || !box.layer) };
    for (const box of row.boxes) box.row = row;
    return row;
  });
  for (const box of boxes.filter((each) => each.layer && !each.row)) {
    all.push((box.row = { node: box.name, op: box.op, layer: true, box, boxes: [box] }));
  }
  return all.map((row, index) => Object.assign(row, { index }));
}

connectGraph();
const rows = makeRows();

const state = { box: null, row: null, picked: new Set(), matches: null, colouring: "precision" };
const listeners = { select: [], pick: [], paint: [] };
const on = (event, listener) => listeners[event].push(listener);
const emit = (event, detail) => listeners[event].forEach((listener) => listener(detail));

function select(box, { row = box?.row, reveal = true } = {}) {
  Object.assign(state, { box, row });
  emit("select", reveal);
}

const selectRow = (row) => select(row.box, { row });

function togglePicked(row) {
  if (!row) return;
  if (!state.picked.delete(row)) state.picked.add(row);
  emit("pick");
}

function fillIn(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value != null) node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) => fillIn(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fillIn(document.createElementNS(byId("chart").namespaceURI, tag), attributes, children);

/** Buttons of which one is pressed. */
function offerChoice(id, labels, initial, choose) {
  const buttons = Object.entries(labels).map(([value, label]) =>
    html("button", { type: "button", value, onclick: () => press(value) }, label),
  );
  function press(value) {
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === value);
    choose(value);
  }
  byId(id).replaceChildren(...buttons);
  press(initial);
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (values, start = -Infinity) => values.reduce((a, b) => Math.max(a, b), start);
const least = (values, start = Infinity) => values.reduce((a, b) => Math.min(a, b), start);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (words) => words.charAt(0).toUpperCase() + words.slice(1);
const shortened = (name, most) => (name.length > most ? `…${name.slice(1 - most)}` : name);
const decibels = (db) => (db == null ? "–" : db >= UNCHANGED_DB ? "exact" : `${db.toFixed(1)} dB`);
const milliseconds = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(2)} s` : `${Number(ms.toPrecision(3))} ms`);

function number(value, digits = 3) {
  const size = Math.abs(value);
  return size >= 1e6 || (size > 0 && size < 1e-4) ? value.toExponential(1) : `${Number(value.toPrecision(digits))}`;
}

const percent = (share) => (share == null ? "–" : share > 0 && share < 1e-5 ? "<0.001%" : `${number(100 * share, 2)}%`);

function size(bytes) {
  const step = clamp(Math.floor(Math.log10(bytes) / 3), 0, 3);
  return `${(bytes / 1000 ** step).toFixed(step > 0 ? 1 : 0)} ${["B", "kB", "MB", "GB"][step]}`;
}

const palette = new Map();

/** One of the style sheet's colours, as [red, green, blue]. */
function tone(name) {
  if (!palette.has(name)) {
    const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    palette.set(name, [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  }
  return palette.get(name);
}

const mix = (from, to, share) => from.map((value, i) => Math.round(value + (to[i] - value) * share));
const css = (colour) => `rgb(${colour})`;

/** By measure, where the colours end: at the worst figure, so that it stands out, unless even that is harmless. */
const fullHarm = Object.fromEntries(
  Object.keys(MEASURES).map((key) => [key, clamp(Math.round(least(rows.flatMap((row) => row[key] ?? []))), 0, 20)]),
);
const harmOf = (db, key) => clamp(1 - (db - (fullHarm[key] ?? 10)) / HARM_SPAN_DB, 0, 1);

function harmTone(db, key) {
  if (db == null || db >= UNCHANGED_DB) return tone("float");
  const harm = 2 * harmOf(db, key);
  return mix(tone("harm-middle"), tone(harm < 1 ? "harm-low" : "harm-high"), Math.abs(harm - 1));
}

const precisionChip = (precision) => html("span", { class: "chip", style: `--tone: var(--${precision})` }, precision);
const gridOf = (quantizer) => quantizer.description.replace(/\d+\.\d+/g, (digits) => number(Number(digits), 4));
const sitesOn = (someLinks) => someLinks.flatMap((link) => link.sites);
const isShared = (quantizer) => quantizer.sites.length > 1;
