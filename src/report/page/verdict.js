// What comes first: size, speed, fidelity and warnings.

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
  return ratioTile("Speed", check.float_ms, check.quantized_ms, milliseconds, ["faster", "No faster", "slower"]);
}

function fidelityTile(check) {
  const worst = check?.outputs.find((output) => output.sqnr_db === check.sqnr_db);
  if (!worst) return tile("Fidelity", "Not verified", "", "muted");
  const headline = worst.sqnr_db >= UNCHANGED_DB ? "Unchanged" : `${decibels(worst.sqnr_db)} SQNR`;
  const agreement = worst.top1_agreement == null ? "" : `, top-1 agrees ${number(100 * worst.top1_agreement)}%`;
  const mood = worst.sqnr_db < POOR_DB ? "bad" : worst.sqnr_db < GOOD_DB ? "warn" : "good";
  return tile("Fidelity", headline, `Cosine ${worst.cosine?.toFixed(4)}${agreement}`, mood);
}

function layersTile() {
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
  byId("tiles").append(sizeTile, speedTile(check), fidelityTile(check), layersTile());
  const item = (words) => html("li", {}, capitalised(words));
  byId("warnings").append(...[...(report?.warnings ?? []), ...comparison.warnings].map(item));
  byId("notes").append(...notes().map(item));
}
