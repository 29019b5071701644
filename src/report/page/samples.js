// The samples that changed most, with the float model's answer beside the result's.

const MOST_LABELLED_BOXES = 12;

function boxOutline({ sides, score, label }, index) {
  const [left, top, right, bottom] = sides.map((side) => 100 * clamp(side, 0, 1));
  const style = `left: ${left}%; top: ${top}%; width: ${right - left}%; height: ${bottom - top}%`;
  const words = `${label} ${(score ?? 0).toFixed(2)}`;
  return html("div", { class: "detection", style, title: words }, index < MOST_LABELLED_BOXES && html("span", {}, words));
}

function scene(picture, answer) {
  const base = answer.image ?? picture;
  if (!base && !answer.mask) return null;
  const layers = [base, answer.mask].filter(Boolean).map((src) => html("img", { src, alt: "" }));
  return html("div", { class: "scene" }, layers, answer.boxes.map(boxOutline));
}

function answerView(title, picture, answer) {
  const choice = ({ label, probability }) =>
    html("li", {}, html("span", {}, label), html("span", { class: "muted" }, percent(probability)));
  const detects = summary.task?.name === "detect";
  return html(
    "figure",
    {},
    html("figcaption", { class: "muted" }, detects ? `${title}: ${counted(answer.boxes.length, "detection")}` : title),
    scene(picture, answer),
    answer.classes.length > 0 && html("ul", { class: "classes" }, answer.classes.map(choice)),
    answer.text !== "" && html("p", { class: "name" }, answer.text),
  );
}

function showSamples() {
  const views = data.samples.map((sample) =>
    html(
      "article",
      {},
      html("h3", {}, sample.label, html("span", { class: "muted" }, decibels(sample.db))),
      answerView("Float", sample.picture, sample.float),
      answerView("Quantized", sample.picture, sample.quantized),
    ),
  );
  byId("sample-list").append(...views);
  byId("samples").hidden = views.length === 0;
}
