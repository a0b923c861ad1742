// The one state of the explorer, the views that follow it, and its place in the browser's history.

const LABELS_EASILY_READ = 12;

/** The column that was asked for; else the user's types where they are about a dozen; else the
 * clades' names, or the clades. */
function firstColouring() {
  const distance = ({ names }) => Math.abs(Math.log((names.length - 1) / LABELS_EASILY_READ));
  const types = colourings.filter(isOfTypes).sort((a, b) => distance(a) - distance(b));
  return colouringCalled(describedBy, true) ?? types[0] ?? colourings.find(({ kind }) => kind === "name") ?? byClade;
}

const NOTHING_PICKED = { pick: undefined, gene: undefined };
let state = {};

const select = (selected) => update({ selected });
const centreOn = (centre) => go({ centre, selected: holds(centre, state.selected) ? state.selected : centre });
const reset = () => go({ ...NOTHING_PICKED, centre: ROOT, selected: ROOT });

/** Where the panels are stacked, the answer to a click would lie off the screen. */
function selectInView(selected) {
  const [answer, question] = ["disk", "tree-scroll"].map((id) => byId(id).getBoundingClientRect());
  if (answer.left < question.right) {
    go({ selected });
    byId("disk").scrollIntoView();
  } else {
    select(selected);
    byId("disk").scrollIntoView({ block: "nearest" });
  }
  if (!state.pick && state.gene === undefined) byId("details").scrollTop = 0;
}

const dots = genes && new Dots(byId("gene-list"), byId("dots"), () => tree.endsWithin(state.centre));
const tree = new Tree(byId("tree-scroll"), { select, selectInView, centreOn, redrawn: () => dots?.follow() });
const disk = new Disk(byId("disk"), select);
const details = new Details(byId("details"));
const legend = new Legend(byId("legend"), (label) =>
  go({ pick: label === pickedLabel(state) ? undefined : pickOfLabel(state.colouring, label) }),
);
new Search(byId("search"), byId("matches"), ({ against, listed, ...change }) => {
  details.against = against ?? details.against;
  if (listed) dots.show(listed);
  else go({ ...NOTHING_PICKED, ...change });
});

function remember() {
  const { selected, centre, pick, gene, colouring } = state;
  const entry = { selected, centre, pick, gene, colouring: colourings.indexOf(colouring) };
  // A browser allows only so many of these a minute, and an arrow key that is held makes more.
  try {
    history.replaceState(entry, "");
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

/** A step that Back undoes. */
function go(change) {
  history.pushState(null, "");
  if ("pick" in change || "gene" in change) byId("details").scrollTop = 0;
  return update(change);
}

addEventListener("popstate", ({ state: entry }) =>
  entry && colourings[entry.colouring] ? update({ ...entry, colouring: colourings[entry.colouring] }) : remember(),
);

/** After each clade that the page names, what most of its cells are in the chosen column. */
function describeClades(colouring) {
  for (const button of document.querySelectorAll("header button[data-clade], .reading button[data-clade]")) {
    button.dataset.about = description(colouring, positionOf.get(button.dataset.clade));
  }
}

let turn = 0;

async function update(change) {
  const [own, { gene }] = [++turn, { ...state, ...change }];
  let expression = gene === state.gene ? state.expression : undefined;
  if (gene !== undefined && !expression) {
    byId("disk").ariaBusy = true;
    expression = await expressionOf(gene);
    if (own !== turn) return;
  }
  const before = state;
  state = { ...state, ...change, expression };
  while (!holds(state.centre, state.selected)) state.centre = clades.parent[state.centre];
  const differs = (...names) => names.some((name) => state[name] !== before[name]);
  // It would leave the disk all grey.
  if (state.pick && !differs("pick") && !pickedCounts(state.pick).all[state.centre]) state.pick = undefined;
  if (differs("colouring", "pick", "gene", "width")) tree.draw(state);
  tree.mark(state.selected);
  details.draw(state);
  showControls();
  if (before.selected !== undefined && differs("selected")) {
    byId("announcement").textContent = `Selected ${fullName(state.selected)}`;
  }
  if (differs("centre", "colouring", "pick", "gene", "width") || byId("disk").ariaBusy === "true") disk.draw(state);
  else disk.mark(state.selected);
  if (differs("centre", "colouring", "gene")) legend.show(state, disk.labels);
  if (differs("colouring")) describeClades(state.colouring);
  legend.mark(pickedLabel(state));
  dots?.follow();
  remember();
}

function showControls() {
  const { colouring, expression, pick, centre, selected } = state;
  byId("colouring").selectedIndex = expression ? -1 : offered.indexOf(colouring);
  byId("centre").ariaDisabled = centre === selected;
  byId("centre-up").ariaDisabled = centre === ROOT;
  byId("centre-root").ariaDisabled = selected === ROOT && !pick && !expression;
  byId("showing").hidden = !pick && !expression;
  byId("showing").textContent = `${expression ? `Gene ${expression.name}` : `Only ${pick?.title}`} ✕`;
}

byId("colouring").append(...offered.map(({ title }) => html("option", {}, shortened(title, 60))));
byId("colouring").addEventListener("change", ({ target }) => go({ colouring: offered[target.selectedIndex], gene: undefined }));
byId("centre").addEventListener("click", () => centreOn(state.selected));
byId("centre-up").addEventListener("click", () => centreOn(Math.max(clades.parent[state.centre], ROOT)));
byId("centre-root").addEventListener("click", reset);
byId("showing").addEventListener("click", () => go(NOTHING_PICKED));
byId("open-all").addEventListener("click", () => tree.openAllOrFew());
document.addEventListener("keydown", ({ key: name, defaultPrevented, target }) => {
  if (name === "Escape" && !defaultPrevented && target.id !== "gene-list" && byId("centre-root").ariaDisabled !== "true") reset();
});

/** What a link asks for. One in the details keeps the gene or the cells that are being followed. */
function changeOf(link) {
  const { clade, label, column, gene, cells: row } = link.dataset;
  if (row) return showingRow(JSON.parse(row));
  if (label) return showingType(label, column);
  if (gene) return { pick: undefined, gene: geneNumbers.get(gene), ...(link.closest("#explorer") ? {} : { centre: ROOT, selected: ROOT }) };
  return { selected: positionOf.get(clade), ...(link.closest("#explorer") ? {} : { ...NOTHING_PICKED, centre: ROOT }) };
}

function tableCalled(name) {
  const view = { tree, dots }[name];
  return view ? view.table() : rowsOf(details.tables.get(name)?.() ?? byId(name));
}

document.addEventListener("click", async ({ target }) => {
  const link = target.closest("[data-clade], [data-label], [data-gene], [data-cells]");
  const { save: name, form, csv } = target.closest("button")?.dataset ?? {};
  if (link) {
    const isOutside = !link.closest("#explorer");
    await go(changeOf(link));
    if (!isOutside) return;
    byId("selected").focus({ preventScroll: true });
    byId("explorer").scrollIntoView();
    byId("disk").scrollIntoView({ block: "nearest" });
  } else if (csv) saveTable(await tableCalled(csv), csv);
  else if (name) await save(captioned((await { tree, disk, dots }[name]?.figure()) ?? figureOnPage(name)), name, form);
});

const diskWidth = () => Math.floor(byId("disk").clientWidth);
let resizing;
new ResizeObserver(() => {
  clearTimeout(resizing);
  resizing = setTimeout(() => diskWidth() !== state.width && update({ width: diskWidth() }), 150);
}).observe(byId("disk"));

update({ selected: ROOT, centre: ROOT, colouring: firstColouring(), width: diskWidth() });
