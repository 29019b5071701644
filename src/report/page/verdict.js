// What comes first: the task's figure, the worst part, size, speed and warnings.

const POOR_DB = 15;
const GOOD_DB = 25;

function tile(label, headline, detail, mood) {
  const parts = [html("h2", {}, label), html("strong", { class: mood }, headline), html("p", { class: "muted" }, detail)];
  return html("div", { class: "card tile" }, parts);
}

function ratioTile(label, before, after, format, [better, same, worse]) {
  const gain = before / after;
  const detail = `${format(before)} → ${format(after)}`;
  if (gain >= 1.05) return tile(label, `${gain.toFixed(1)}× ${better}`, detail, "good");
  return gain > 1 / 1.05 ? tile(label, same, detail) : tile(label, `${(1 / gain).toFixed(1)}× ${worse}`, detail, "bad");
}

function speedTile(check) {
  if (check?.speedup == null) return tile("Speed", "Not timed", check ? "The target does not run here" : "", "muted");
  const [times, ...account] = data.verdict.latency.map((line) => line.replace("->", "→"));
  if (!data.verdict.quantized) return tile("Speed", "As float", times, "muted");
  const { float_ms, quantized_ms } = check.timing?.decoding ?? check;
  const label = `${check.timing?.decoding ? "Decoding speed" : "Speed"}${check.timing?.noisy ? ", noisy" : ""}`;
  const view = ratioTile(label, float_ms, quantized_ms, milliseconds, ["faster", "No faster", "slower"]);
  if (check.timing?.noisy) view.querySelector("strong").className = "warn";
  byId("timing").textContent = `Timing: ${[times, ...account].join("; ")}.`;
  return view;
}

function taskTile(check) {
  const { unchanged, figure, description } = data.verdict;
  if (!check) return tile("Answers", "Not verified", "", "muted");
  if (figure == null) return tile("Answers", "Not compared", "No output holds numbers", "bad");
  const detail = `${description}${check.synthetic ? ", on invented samples" : ""}`;
  const missing = check.outputs.some((output) => !output.compared);
  const mood = check.poor ? "bad" : missing ? "warn" : null;
  return tile(`Task: ${summary.task.name}`, unchanged ? "Unchanged" : check.poor ? `${figure}, poor` : figure, detail, mood);
}

/** Null where no output is a signal. */
function worstPartTile(check) {
  const worst = check?.outputs.find((output) => output.name === data.verdict.worst_output);
  if (!worst) return null;
  const inPart = worst.worst_part != null && worst.worst_part_db < worst.sqnr_db;
  const db = inPart ? worst.worst_part_db : worst.sqnr_db;
  const detail = inPart
    ? `${shortened(worst.worst_part, 40)} of ${shortened(worst.name, 40)}, which as a whole has ${decibels(worst.sqnr_db)}`
    : `${shortened(worst.name, 40)}, cosine ${worst.cosine?.toFixed(4)}`;
  const mood = db < POOR_DB ? "bad" : db < GOOD_DB ? "warn" : "good";
  return tile("Worst part", db >= UNCHANGED_DB ? "Exact" : `${decibels(db)} SQNR`, detail, mood);
}

function layersTile() {
  // Only ONNX shows its layers.
  if (!report && data.verdict.quantized && comparison.layers.length === 0 && sites.length === 0) return null;
  const layers = boxes.filter((box) => box.layer);
  const weightsOnly = layers.filter((box) => box.precision.startsWith("weights")).length;
  const floating = layers.filter((box) => box.precision === "float").length;
  const integer = layers.length - weightsOnly - floating;
  const detail = `${integer} integer, ${weightsOnly > 0 ? `${weightsOnly} weights only, ` : ""}${floating} float`;
  return tile("Layers quantized", `${layers.length - floating} of ${layers.length}`, detail);
}

function subtitle(check) {
  const made = report ? `Target ${report.target}, effort ${report.effort}` : `Against ${comparison.float_model}`;
  if (!check) return made;
  const kind = !report ? "" : check.synthetic ? "random " : check.held_out ? "held-out " : "calibration ";
  return `${made} · checked on ${check.runtime} with ${counted(check.samples, `${kind}sample`)}`;
}

function notes() {
  const all = [...(report?.notes ?? []), ...comparison.notes];
  for (const step of report?.refinements ?? []) {
    if (step.kept) all.push(`refined by ${step.name}${step.detail ? `: ${step.detail}` : ""}`);
  }
  if (comparison.layer_samples > 0) {
    const samples = counted(comparison.layer_samples, summary.verification?.synthetic ? "random sample" : "sample");
    all.push(`errors of layers and histograms come from ${samples}, and effects at the outputs from ${comparison.effect_samples}`);
  }
  return all;
}

function showVerdict() {
  const check = summary.verification;
  const title = report ? report.model : comparison.quantized_model;
  document.title = `${title} · octile`;
  byId("title").textContent = title;
  byId("subtitle").textContent = subtitle(check);
  byId("version").textContent = `octile ${data.version}`;
  const sizeTile = ratioTile("Size", summary.float_bytes, summary.bytes, size, ["smaller", "No smaller", "larger"]);
  byId("tiles").append(...[taskTile(check), worstPartTile(check), sizeTile, speedTile(check), layersTile()].filter(Boolean));
  const item = (words) => html("li", {}, capitalised(words));
  byId("warnings").append(...[...(report?.warnings ?? []), ...comparison.warnings].map(item));
  byId("notes").append(...notes().map(item));
}
