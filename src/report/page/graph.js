// Paints the graph. A canvas that draws only what is in view stays quick at any number of nodes.

const canvas = byId("graph");
const rail = byId("rail");
/** The point of the graph at the middle of the canvas, and pixels to a unit. */
const view = { x: 0, y: 0, zoom: 0.9 };
const READABLE_ZOOM = 0.42;
const PILL_HEIGHT = 16;
const MARK_SPACING = 56;
const FONT = getComputedStyle(document.body).fontFamily;

const shortType = (type) => type.replace("uint", "u").replace("int", "i").replace(/float8.*/, "fp8");

/** One mark for each activation site: under its box if every reader gets it, and else on its link. */
function placeMarks() {
  const marked = sites.filter((site) => site.links.length > 0);
  for (const site of marked) {
    const { from, points, sites: onLink } = site.links[0];
    const [start, next] = points;
    const alone = from.outputs.length === site.links.length;
    const { quantizer } = site;
    const label = isShared(quantizer) ? `Q${quantizer.id} ×${quantizer.sites.length}` : shortType(quantizer.type);
    site.mark = {
      x: (alone ? from.x : (start[0] + next[0]) / 2) + MARK_SPACING * onLink.indexOf(site),
      y: alone ? start[1] + 15 : (start[1] + next[1]) / 2,
      width: 12 + 6.2 * label.length,
      label,
    };
  }
  return marked;
}

/** Arcs from each site of a shared quantizer to the next. */
function placeJoins() {
  return quantizers.filter(isShared).flatMap((quantizer) => {
    const marks = quantizer.sites.flatMap((site) => site.mark ?? []).sort((a, b) => a.y - b.y || a.x - b.x);
    return marks.slice(1).map((to, i) => ({ quantizer, from: marks[i], to }));
  });
}

const markedSites = placeMarks();
const joins = placeJoins();

function toneOf(box) {
  if (!box.precision) return tone("muted");
  return state.colouring === "precision" ? tone(box.precision) : harmTone(box.row?.[state.colouring], state.colouring);
}

/** The sites on a box's inputs, weights and outputs. */
const sitesAt = (box) => [...sitesOn(box.inputs), ...box.sites, ...sitesOn(box.outputs)];

function clearedContext(element) {
  const ratio = window.devicePixelRatio;
  element.width = element.clientWidth * ratio;
  element.height = element.clientHeight * ratio;
  const context = element.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}

function paintLinks(context, shown, colour, width) {
  context.beginPath();
  for (const { points } of shown) {
    context.moveTo(...points[0]);
    for (let i = 1; i < points.length; i++) {
      const [[x0, y0], [x1, y1]] = [points[i - 1], points[i]];
      if (x0 === x1) context.lineTo(x1, y1);
      else context.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
    }
  }
  context.strokeStyle = css(colour);
  context.lineWidth = Math.max(width, 0.6 / view.zoom);
  context.stroke();
}

function paintJoin(context, { from, to }, stressed) {
  context.beginPath();
  const across = Math.abs(to.x - from.x) > from.width;
  const side = across ? Math.sign(to.x - from.x) : 1;
  const [x0, x1] = [from.x + (side * from.width) / 2, to.x + ((across ? -side : 1) * to.width) / 2];
  // Marks in one column are joined round the boxes between them.
  const reach = across ? (x1 - x0) / 2 : 95;
  context.moveTo(x0, from.y);
  context.bezierCurveTo(x0 + reach, from.y, x1 + (across ? -reach : reach), to.y, x1, to.y);
  context.lineWidth = Math.max(stressed ? 2.6 : 1.6, 0.8 / view.zoom);
  context.stroke();
}

function fitted(context, words, width) {
  let most = Math.min(words.length, 30);
  while (most > 4 && context.measureText(shortened(words, most)).width > width) most--;
  return shortened(words, most);
}

function paintLabels(context, box, left) {
  const figure = state.colouring === "precision" ? box.precision : decibels(box.row?.[state.colouring]);
  const shown = box.precision && (state.colouring === "precision" || box.row?.box === box) ? figure : "";
  context.font = `10.5px ${FONT}`;
  context.fillStyle = css(mix(tone("muted"), tone("text"), 0.4));
  context.textAlign = "right";
  context.fillText(shown, left + box.width - 8, box.y - 7);
  const room = box.width - 20 - context.measureText(shown).width;
  context.textAlign = "left";
  context.fillText((box.label ??= fitted(context, box.name, box.width - 16)), left + 8, box.y + 9);
  context.font = `600 12px ${FONT}`;
  context.fillStyle = css(tone("text"));
  const op = box.op.replace("Normalization", "Norm").replace("Average", "Avg");
  context.fillText(`${state.picked.has(box.row) ? "✓ " : ""}${op}`, left + 8, box.y - 7, room);
}

function paintBox(context, box) {
  const colour = toneOf(box);
  const [left, top] = [box.x - box.width / 2, box.y - box.height / 2];
  context.globalAlpha = state.matches && !state.matches.has(box) ? 0.25 : 1;
  if (view.zoom < READABLE_ZOOM) {
    const [width, height] = [Math.max(box.width, 3 / view.zoom), Math.max(box.height, 1 / view.zoom)];
    context.fillStyle = css(box === state.box ? tone("accent") : colour);
    context.fillRect(box.x - width / 2, box.y - height / 2, width, height);
    return;
  }
  context.beginPath();
  context.roundRect(left, top, box.width, box.height, box.precision ? 6 : 14);
  context.fillStyle = css(mix(tone("card"), colour, box.layer ? 0.3 : box.precision ? 0.1 : 0));
  context.fill();
  context.strokeStyle = css(box.layer ? colour : mix(tone("card"), colour, 0.6));
  context.lineWidth = box.layer ? 1.5 : 1;
  context.stroke();
  paintLabels(context, box, left);
  if (box !== state.box) return;
  context.beginPath();
  context.roundRect(left - 4, top - 4, box.width + 8, box.height + 8, 9);
  context.strokeStyle = css(tone("accent"));
  context.lineWidth = 2.5;
  context.stroke();
}

function paintMark(context, { mark, quantizer }) {
  const shared = isShared(quantizer);
  context.beginPath();
  context.roundRect(mark.x - mark.width / 2, mark.y - PILL_HEIGHT / 2, mark.width, PILL_HEIGHT, PILL_HEIGHT / 2);
  context.fillStyle = css(tone(shared ? "shared" : "card"));
  context.fill();
  context.strokeStyle = css(tone(shared ? "shared" : "int8"));
  context.lineWidth = 1;
  context.stroke();
  context.fillStyle = css(tone(shared ? "card" : "int8"));
  context.fillText(mark.label, mark.x, mark.y + 0.5);
}

function paintGraph() {
  const context = clearedContext(canvas);
  const reach = canvas.clientHeight / 2 / view.zoom + 40;
  const inView = (top, bottom = top) => bottom > view.y - reach && top < view.y + reach;
  context.translate(canvas.clientWidth / 2, canvas.clientHeight / 2);
  context.scale(view.zoom, view.zoom);
  context.translate(-view.x, -view.y);
  context.textBaseline = "middle";

  const shown = links.filter((link) => inView(link.from.y, link.to.y));
  paintLinks(context, shown.filter((link) => !link.site), tone("float"), 1.1);
  paintLinks(context, shown.filter((link) => link.site), tone("int8"), 1.7);
  const stressed = new Set(state.box ? sitesAt(state.box).map((site) => site.quantizer) : []);
  context.strokeStyle = css(tone("shared"));
  context.setLineDash(view.zoom < READABLE_ZOOM ? [] : [5, 4]);
  for (const join of joins) {
    if (inView(join.from.y, join.to.y)) paintJoin(context, join, stressed.has(join.quantizer));
  }
  context.setLineDash([]);
  for (const box of boxes) if (inView(box.y)) paintBox(context, box);
  if (view.zoom < READABLE_ZOOM) return;
  Object.assign(context, { globalAlpha: 1, font: `600 10px ${FONT}`, textAlign: "center" });
  for (const site of markedSites) if (inView(site.mark.y)) paintMark(context, site);
}

/** The whole depth beside the graph: each line takes the colour of what matters most there. */
function paintRail() {
  const context = clearedContext(rail);
  const [width, scale] = [rail.clientWidth, rail.clientHeight / data.height];
  const weight = (box) => {
    if (state.matches) return Number(state.matches.has(box));
    if (state.colouring === "precision") return box.layer ? (box.precision === "float" ? 1 : 0.7) : 0.2;
    return harmOf(box.row?.[state.colouring] ?? UNCHANGED_DB, state.colouring);
  };
  for (const [box, share] of boxes.map((each) => [each, weight(each)]).sort((a, b) => a[1] - b[1])) {
    context.fillStyle = css(toneOf(box));
    context.fillRect(4, (box.y - 30) * scale, 3 + share * (width - 11), Math.max(60 * scale, 1.5));
  }
  const height = Math.max((canvas.clientHeight / view.zoom) * scale, 6);
  context.strokeStyle = css(tone("accent"));
  context.lineWidth = 2;
  context.strokeRect(1, clamp(view.y * scale - height / 2, 1, Math.max(rail.clientHeight - height, 1)), width - 2, height);
}

let paintIsDue = false;

function repaint() {
  if (paintIsDue) return;
  paintIsDue = true;
  requestAnimationFrame(() => {
    paintIsDue = false;
    paintGraph();
    paintRail();
  });
}

function showLegend() {
  const key = (attributes, words) => html("span", { class: "key" }, html("i", attributes), words);
  const swatch = (name, words) => key({ style: `background: var(--${name})` }, words);
  const worst = fullHarm[state.colouring];
  const ramp = [`${worst + HARM_SPAN_DB} dB`, html("i", { class: "ramp" }), `${worst} dB`];
  const colours =
    state.colouring === "precision"
      ? [...new Set(boxes.flatMap((box) => box.precision ?? []))].map((name) => swatch(name, name))
      : [html("span", { class: "key" }, ramp), swatch("float", "exact, or not measured")];
  const shared = joins.length > 0 ? [key({ class: "joined" }, "shared quantizer")] : [];
  byId("legend").replaceChildren(...colours, ...shared, html("span", { id: "counts", class: "last" }, data.counts));
}
