// The sortable tables. Rows are added as they scroll into view.

const ROWS_AT_ONCE = 120;

const textColumn = (label, value, style) => ({ label, value, style, cell: value });
const numberColumn = (label, value, format = String, order = -1) =>
  ({ label, value, order, style: "number", cell: (item) => (value(item) == null ? "–" : format(value(item))) });

function meter(share, colour) {
  return html("span", { class: "meter" }, html("i", { style: `width: ${100 * share}%; background: ${css(colour)}` }));
}

function decibelColumn(label, key) {
  const format = (db) => [decibels(db), meter(harmOf(db, key), harmTone(db, key))];
  // What was not measured has some error, so it comes before what is exact.
  return { ...numberColumn(label, (item) => item[key], format, 1), value: (item) => item[key] ?? UNCHANGED_DB - 1 };
}

function clippedAt(all) {
  const shares = all.flatMap((site) => site.clipping?.clipped ?? []);
  return shares.length > 0 ? largest(shares) : null;
}

function pickBox(row) {
  const attributes = { type: "checkbox", tabindex: -1, "aria-label": `Pick ${row.node}`, onchange: () => togglePicked(row) };
  return Object.assign(html("input", attributes), { checked: state.picked.has(row) });
}

function layersTable() {
  const columns = [
    { label: "Pick", value: (row) => Number(state.picked.has(row)), order: -1, cell: pickBox },
    numberColumn("#", (row) => row.index + 1, String, 1),
    textColumn("Node", (row) => row.node, "name"),
    textColumn("Operator", (row) => row.op),
    { label: "Precision", value: (row) => row.box?.precision, cell: (row) => row.box && precisionChip(row.box.precision) },
    ...Object.entries(MEASURES).map(([key, label]) => decibelColumn(label, key)),
    numberColumn("Clipped", (row) => clippedAt(row.boxes.flatMap((box) => sitesOn(box.outputs))), percent),
  ];
  const caption = "At the outputs and alone: with only this node quantized. Accumulated: in the whole model. Lower is worse.";
  return { items: rows, columns, sorted: columns[5], caption, open: selectRow, pick: togglePicked };
}

function quantizersTable() {
  const columns = [
    numberColumn("Quantizer", (each) => each.id, (id) => `Q${id}`, 1),
    textColumn("Kind", (each) => each.kind),
    numberColumn("Sites", (each) => each.sites.length),
    textColumn("Tensors", (each) => each.sites.map((site) => site.value).join(", "), "name"),
    textColumn("Grid", gridOf),
    numberColumn("Clipped", (each) => clippedAt(each.sites), percent),
  ];
  return { items: quantizers, columns, sorted: columns[2], caption: data.counts, open: (each) => select(each.sites[0]?.box) };
}

function operatorsTable() {
  const items = comparison.operators;
  const longest = largest(items.flatMap((each) => [each.float_ms, each.quantized_ms]), 1e-9);
  const side = (label, key, colour) => [
    numberColumn(label, (each) => (each[`${key}_nodes`] > 0 ? each[`${key}_ms`] : null), (ms) => [
      milliseconds(ms),
      meter(ms / longest, tone(colour)),
    ]),
    numberColumn("Nodes", (each) => each[`${key}_nodes`] || null),
  ];
  const columns = [textColumn("Operator", (each) => each.op), ...side("Float", "float", "float"), ...side("Quantized", "quantized", "int8")];
  return { items, columns, sorted: columns[3], caption: "As ONNX Runtime runs them, after fusing." };
}

function outputsTable() {
  const columns = [
    textColumn("Output", (each) => each.name, "name"),
    textColumn("Judged", (each) => (!each.compared ? "not compared" : each.is_signal ? "as a signal" : "not by SQNR")),
    decibelColumn("SQNR", "sqnr_db"),
    numberColumn("Cosine", (each) => each.cosine, (cosine) => cosine.toFixed(4), 1),
    numberColumn("Top-1 agrees", (each) => each.top1_agreement, (share) => `${number(100 * share)}%`, 1),
    numberColumn("KL, nats", (each) => each.kl_divergence, number),
    textColumn("Worst part", (each) => each.worst_part ?? "–", "name"),
    decibelColumn("Its SQNR", "worst_part_db"),
  ];
  const caption = "A concatenated output is also judged part by part.";
  return { items: summary.verification?.outputs ?? [], columns, sorted: columns[2], caption };
}

/** An empty cell comes last in either direction. */
function sortedItems({ items, sorted, order }) {
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  return items
    .map((item) => [sorted.value(item), item])
    .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : order * compare(a, b)))
    .map(([, item]) => item);
}

class TableView {
  constructor() {
    this.element = byId("table");
    this.head = this.element.createTHead();
    this.body = this.element.createTBody();
    const scroller = byId("scroller");
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) this.addRows();
    });
    const itemAt = (event) => this.items[event.target.closest("tr").sectionRowIndex];
    const focusBy = (step) => (event) => this.focusRow(event.target.closest("tr").sectionRowIndex + step);
    const show = (event) => {
      if (!this.table.open) return;
      this.table.open(itemAt(event));
      canvas.scrollIntoView({ block: "nearest" });
    };
    this.body.addEventListener("click", (event) => event.target.type !== "checkbox" && show(event));
    listenToKeys(this.body, {
      ArrowDown: focusBy(1),
      ArrowUp: focusBy(-1),
      PageDown: focusBy(12),
      PageUp: focusBy(-12),
      Home: () => this.focusRow(0),
      Enter: show,
      " ": (event) => this.table.pick?.(itemAt(event)),
    });
  }

  show(table) {
    this.table = table;
    table.order ??= table.sorted.order ?? 1;
    byId("caption").textContent = table.caption;
    const header = (column) =>
      html("th", { class: column.style === "number" ? "number" : null, scope: "col" },
        html("button", { type: "button", onclick: () => this.sortBy(column) }, column.label));
    this.head.replaceChildren(html("tr", {}, table.columns.map(header)));
    this.fill();
  }

  sortBy(column) {
    const { table } = this;
    table.order = table.sorted === column ? -table.order : (column.order ?? 1);
    table.sorted = column;
    this.fill();
  }

  fill() {
    const { table } = this;
    table.columns.forEach((column, i) => {
      const cell = this.head.rows[0].cells[i];
      if (column === table.sorted) cell.setAttribute("aria-sort", table.order > 0 ? "ascending" : "descending");
      else cell.removeAttribute("aria-sort");
    });
    this.items = sortedItems(table);
    this.body.replaceChildren();
    this.addRows();
    byId("scroller").scrollTop = 0;
  }

  addRows() {
    const first = this.body.rows.length;
    const cell = (item) => (column) =>
      html("td", { class: column.style, title: column.style === "name" ? column.value(item) : null }, column.cell(item));
    const line = (item, i) => html("tr", { tabindex: first + i === 0 ? 0 : -1 }, this.table.columns.map(cell(item)));
    this.body.append(...this.items.slice(first, first + ROWS_AT_ONCE).map(line));
    this.markRows();
  }

  /** The table is one stop for the Tab key. */
  focusRow(index) {
    if (index >= this.body.rows.length) this.addRows();
    const line = this.body.rows[clamp(index, 0, this.body.rows.length - 1)];
    this.body.querySelector('tr[tabindex="0"]').tabIndex = -1;
    line.tabIndex = 0;
    line.focus();
  }

  markRows() {
    [...this.body.rows].forEach((line, i) => {
      line.setAttribute("aria-current", this.items[i] === state.row);
      if (this.table.pick) line.querySelector("input").checked = state.picked.has(this.items[i]);
    });
  }
}

function setUpTables() {
  const tables = { Layers: layersTable(), Quantizers: quantizersTable(), Latency: operatorsTable(), Outputs: outputsTable() };
  const names = Object.keys(tables).filter((name) => name === "Layers" || tables[name].items.length > 0);
  const tableView = new TableView();
  offerChoice("tabs", Object.fromEntries(names.map((name) => [name, name])), "Layers", (name) => tableView.show(tables[name]));
  on("select", () => tableView.markRows());
  on("pick", () => tableView.markRows());
}
