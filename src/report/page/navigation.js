// Moving about the graph: pointer, keyboard and search.

const MOST_ZOOM = 2.5;
const ZOOM_STEP = 1.4;

const fittingZoom = () => Math.min(canvas.clientWidth / data.width, canvas.clientHeight / data.height, 1);

function moveView(x, y) {
  const margin = Math.min(canvas.clientHeight / 2 / view.zoom, data.height / 2);
  view.x = clamp(x, 0, data.width);
  view.y = clamp(y, margin, data.height - margin);
  repaint();
}

/** Keeps the point that is `offset` pixels from the middle where it is. */
function zoomBy(factor, offset = [0, 0]) {
  const before = view.zoom;
  view.zoom = clamp(before * factor, fittingZoom(), MOST_ZOOM);
  const change = 1 / before - 1 / view.zoom;
  moveView(view.x + offset[0] * change, view.y + offset[1] * change);
}

function fitGraph() {
  view.zoom = fittingZoom();
  moveView(data.width / 2, data.height / 2);
}

/** Moves to a depth, and sideways to the boxes there. */
function moveToDepth(y) {
  const distance = (box) => Math.abs(box.y - y);
  moveView(boxes.reduce((a, b) => (distance(b) < distance(a) ? b : a)).x, y);
}

function reveal(box) {
  if (view.zoom < READABLE_ZOOM) view.zoom = 0.9;
  moveView(box.x, box.y);
}

function offsetOf(event) {
  const frame = canvas.getBoundingClientRect();
  return [event.clientX - frame.left - frame.width / 2, event.clientY - frame.top - frame.height / 2];
}

function boxUnder(event) {
  const [dx, dy] = offsetOf(event);
  const [x, y] = [view.x + dx / view.zoom, view.y + dy / view.zoom];
  const covers = (shape, height) => Math.abs(shape.x - x) <= shape.width / 2 && Math.abs(shape.y - y) <= height / 2;
  return boxes.find((box) => covers(box, box.height)) ?? markedSites.find((site) => covers(site.mark, PILL_HEIGHT))?.box;
}

function listenToPointer() {
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    drag = { from: offsetOf(event), x: view.x, y: view.y, moved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const box = drag ? null : boxUnder(event);
    canvas.title = box?.name ?? "";
    canvas.style.cursor = box ? "pointer" : "";
    if (!drag) return;
    const [dx, dy] = offsetOf(event).map((value, i) => value - drag.from[i]);
    drag.moved ||= Math.hypot(dx, dy) > 3;
    moveView(drag.x - dx / view.zoom, drag.y - dy / view.zoom);
  });
  canvas.addEventListener("pointerup", (event) => {
    const box = drag && !drag.moved && boxUnder(event);
    drag = null;
    if (box) select(box, { reveal: view.zoom < READABLE_ZOOM });
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  const onWheel = (event) => {
    const zooming = event.ctrlKey || event.metaKey;
    // Until the graph has the focus, the wheel scrolls the page.
    if (!zooming && document.activeElement !== canvas) return;
    event.preventDefault();
    if (zooming) zoomBy(2 ** (-clamp(event.deltaY, -50, 50) / 120), offsetOf(event));
    else moveView(view.x + event.deltaX / view.zoom, view.y + event.deltaY / view.zoom);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });

  const followRail = (event) => event.buttons && moveToDepth((event.offsetY / rail.clientHeight) * data.height);
  rail.addEventListener("pointermove", followRail);
  rail.addEventListener("pointerdown", (event) => {
    rail.setPointerCapture(event.pointerId);
    followRail(event);
  });
}

/** Runs the action of the key that was pressed, if it has one. */
function listenToKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

function stepTo(candidatesOf) {
  const from = state.box ?? boxes[0];
  const distance = (box) => Math.hypot(box.x - from.x, box.y - from.y);
  select(candidatesOf(from).sort((a, b) => distance(a) - distance(b))[0] ?? from);
}

function listenToGraphKeys() {
  const beside = (side) => (from) => boxes.filter((box) => box.y === from.y && Math.sign(box.x - from.x) === side);
  listenToKeys(canvas, {
    ArrowUp: () => stepTo((from) => from.inputs.map((link) => link.from)),
    ArrowDown: () => stepTo((from) => from.outputs.map((link) => link.to)),
    ArrowLeft: () => stepTo(beside(-1)),
    ArrowRight: () => stepTo(beside(1)),
    PageUp: () => moveToDepth(view.y - (0.8 * canvas.clientHeight) / view.zoom),
    PageDown: () => moveToDepth(view.y + (0.8 * canvas.clientHeight) / view.zoom),
    Home: () => select(boxes[0]),
    End: () => select(boxes.at(-1)),
    "+": () => zoomBy(ZOOM_STEP),
    "=": () => zoomBy(ZOOM_STEP),
    "-": () => zoomBy(1 / ZOOM_STEP),
    0: fitGraph,
    " ": () => togglePicked(state.row),
  });
}

function listenToSearch() {
  const search = byId("search");
  let found = [];
  let at = 0;
  const wordsOf = (box) => {
    const tensors = [...box.sites, ...sitesOn(box.outputs)].map((site) => site.value);
    const row = box.row?.box === box ? [box.row.node, box.row.tensor] : [];
    return [box.name, box.op, ...row, ...tensors].join("\n").toLowerCase();
  };
  function show(index) {
    at = (index + found.length) % found.length;
    byId("found").textContent = !state.matches ? "" : found.length > 0 ? `${at + 1} of ${found.length}` : "No match";
    if (found.length > 0) select(found[at]);
    repaint();
  }
  search.addEventListener("input", () => {
    const query = search.value.trim().toLowerCase();
    found = query ? boxes.filter((box) => (box.words ??= wordsOf(box)).includes(query)) : [];
    state.matches = query ? new Set(found) : null;
    show(Math.max(found.findIndex((box) => box.name.toLowerCase() === query), 0));
  });
  listenToKeys(search, { Enter: (event) => show(at + (event.shiftKey ? -1 : 1)) });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
}

function setUpGraph() {
  const measured = comparison.layers.length > 0;
  const errors = { effect_db: "Error at the outputs", alone_db: "Alone", accumulated_db: "Accumulated" };
  const poor = measured && summary.sqnr_db != null && summary.sqnr_db < POOR_DB;
  offerChoice("colouring", { precision: "Precision", ...(measured && errors) }, poor ? "effect_db" : "precision", (value) => {
    state.colouring = value;
    showLegend();
    repaint();
  });
  byId("zoom-in").addEventListener("click", () => zoomBy(ZOOM_STEP));
  byId("zoom-out").addEventListener("click", () => zoomBy(1 / ZOOM_STEP));
  byId("zoom-fit").addEventListener("click", fitGraph);
  listenToPointer();
  listenToGraphKeys();
  listenToSearch();
  on("select", (moves) => (moves && state.box ? reveal(state.box) : repaint()));
  on("pick", repaint);
  on("paint", repaint);
}
