// Some cells picked out from the rest: those of a label, or of a row in one of the tables.
// A pick has `terms`, pairs of a colouring's number and a label, which must all hold; perhaps a
// `clade`; a `title`; and `count`, of all cells and not only of those on the page.

const pickOfLabel = (colouring, label) => ({
  terms: [[colourings.indexOf(colouring), label]],
  title: colouring.names[label],
  count: countOf(colouring, ROOT, label),
});

const isPicked = (pick, cell) =>
  holds(pick.clade ?? ROOT, cells.clade[cell]) && pick.terms.every(([at, label]) => colourings[at].ofCell[cell] === label);

const pickedCells = (pick) => range(0, cells.clade.length).filter((cell) => isPicked(pick, cell));

/** By clade, with those of its parts. Exact for one term; for more, of the cells on the page. */
const pickedCounts = remembered((pick) => {
  const counts = new Uint32Array(endOf[ROOT]);
  if (pick.terms.length > 1) for (const cell of pickedCells(pick)) counts[cells.clade[cell]]++;
  else {
    const [[at, sought]] = pick.terms;
    const { start, label, count } = colourings[at];
    for (const clade of range(pick.clade ?? ROOT, endOf[pick.clade ?? ROOT])) {
      for (let row = start[clade]; row < start[clade + 1]; row++) if (label[row] === sought) counts[clade] += count[row];
    }
  }
  const own = counts.slice();
  for (let clade = endOf[ROOT] - 1; clade > ROOT; clade--) counts[clades.parent[clade]] += counts[clade];
  return { own, all: counts };
});

/** The clade that matches the picked cells best, by F1. */
function homeOf(pick) {
  const { all } = pickedCounts(pick);
  const fit = (clade) => all[clade] / (clades.cells[clade] + all[ROOT]) || 0;
  return range(0, endOf[ROOT]).reduce((best, clade) => (fit(clade) >= fit(best) && all[clade] ? clade : best), ROOT);
}

/** The change of state that shows these cells, and nothing left over from before. */
const showing = (pick, colouring) => ({
  pick,
  colouring,
  selected: pick.clade ?? (pick.terms.length > 1 ? ROOT : homeOf(pick)),
  centre: ROOT,
  gene: undefined,
});

const colouringCalled = (title, isColumn) => colourings.find((own) => own.title === title && own.isColumn === isColumn);

/** A link names its terms as [title, whether that is a column, label]. */
function showingRow({ terms, title, count, clade, colour }) {
  const owners = terms.map(([name, isColumn]) => colouringCalled(name, isColumn));
  const pairs = owners.map((owner, at) => [colourings.indexOf(owner), owner.names.indexOf(terms[at][2])]);
  const pick = { terms: pairs, title, clade: positionOf.get(clade) };
  pick.count = pairs.length > 1 ? count : pickedCounts(pick).all[ROOT];
  return showing(pick, colour ? colouringCalled(colour, false) : owners[0]);
}

/** A type of the hierarchy, or else a label of some column. "A|B" is the type B in the group A. */
function showingType(name, column) {
  const owners = [colouringCalled(column, true), colourings.find(({ kind }) => kind === "hidden"), ...offered.slice(1).reverse()];
  for (const sought of [name, name.split("|").at(-1)]) {
    const owner = owners.find((own) => own?.names.includes(sought));
    const shown = owner?.kind === "hidden" ? colourings.findLast(({ kind }) => kind === "level") : owner;
    if (owner) return showing(pickOfLabel(owner, owner.names.indexOf(sought)), shown ?? byClade);
  }
  return {};
}
