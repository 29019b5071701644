// The flags for the picked layers, the theme, and the start.

const shellWord = (word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

const SYNTAXES = {
  // A name that starts with a dash would be taken for a flag.
  Shell: (names) => names.map((name) => `--exclude${name.startsWith("-") ? "=" : " "}${shellWord(name)}`).join(" "),
  Python: (names) => `exclude=[${names.map((name) => JSON.stringify(name)).join(", ")}]`,
};

async function copyFlags() {
  const text = byId("flag-text");
  getSelection().selectAllChildren(text);
  // Notebooks and plain files may be refused the clipboard.
  const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
  byId("copy").textContent = copied || document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
}

function setUpFlags() {
  let syntax;
  function show() {
    const names = rows.filter((row) => state.picked.has(row)).map((row) => row.node);
    const any = names.length > 0;
    byId("flags").classList.toggle("active", any);
    byId("picked").textContent = any ? `To leave ${counted(names.length, "node")} float` : "Pick layers to get the flags that leave them float";
    byId("flag-text").textContent = any ? SYNTAXES[syntax](names) : "";
    byId("copy").textContent = "Copy";
    for (const id of ["syntax", "copy", "clear"]) byId(id).hidden = !any;
  }
  offerChoice("syntax", { Shell: "Shell", Python: "Python" }, "Shell", (value) => {
    syntax = value;
    show();
  });
  byId("copy").addEventListener("click", copyFlags);
  byId("clear").addEventListener("click", () => {
    state.picked.clear();
    emit("pick");
  });
  on("pick", show);
}

function setUpTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  function use(dark) {
    root.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light theme" : "Dark theme";
    palette.clear();
    emit("paint");
  }
  byId("theme").addEventListener("click", () => use(root.dataset.theme !== "dark"));
  system.addEventListener("change", () => use(system.matches));
  use(system.matches);
}

setUpTheme();
showVerdict();
showCandidates();
showSamples();
setUpGraph();
setUpDetails();
setUpDepth();
setUpTables();
setUpFlags();
emit("paint");
const firstRow = rows.find((row) => row.node === comparison.worst_layers[0]?.node) ?? rows.find((row) => row.layer);
if (firstRow) selectRow(firstRow);
else select(boxes[0]);
// A notebook may show the page only after it has loaded.
new ResizeObserver(() => emit("paint")).observe(byId("stage"));
