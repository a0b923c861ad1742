// All that is known of the selected clade, and above it, of the gene or the cells being shown.

const ROWS_OF_A_TABLE = 8;
const MOST_LABELS_AT_FIRST = 20;
const ROWS_OF_OTHER_COLOURINGS = 4;

const cladeButton = (clade, id) =>
  html(
    "button",
    { type: "button", class: "clade", "data-clade": clades.id[clade], id },
    html("span", { class: "name" }, shortened(clades.name[clade])),
    " ",
    html("span", { class: "id" }, clades.id[clade]),
  );

const geneLink = (name) => (geneNumbers.has(name) ? html("button", { type: "button", class: "link", "data-gene": name }, name) : name);
const datum = (value, text = grouped(value)) => html("data", { value }, text);
const shareOf = (part, whole) => datum(part / Math.max(whole, 1), percent(part, whole));
const tableRow = (tag, contents, attributes) => html("tr", attributes, contents.map((content) => html(tag, {}, content)));

function factList(clade) {
  const entries = facts.map(({ title, texts, ofClade }) => [title, texts[ofClade[clade]]]);
  if (clade !== ROOT) {
    entries.push(["Sister", cladeButton(sisterOf(clade), "go-sister")], ["Part of", cladeButton(clades.parent[clade], "go-parent")]);
  }
  if (!isNarrowest(clade)) entries.push(["Its parts", partsOf(clade).flatMap((part, at) => [cladeButton(part, `go-part-${at}`), " "])]);
  return html("dl", {}, entries.filter(([, value]) => value).flatMap(([title, value]) => [html("dt", {}, title), html("dd", {}, value)]));
}

class Details {
  constructor(element) {
    Object.assign(this, { element, against: "rest", opened: new Set(), tables: new Map() });
    element.addEventListener("click", ({ target }) => {
      const { against, more } = target.dataset;
      if (against) this.against = against;
      else if (!more) return;
      else if (!this.opened.delete(more)) this.opened.add(more);
      this.draw(this.state);
    });
  }

  /** The first rows and those that are sought, with buttons to see all and to save all. */
  table(id, headings, items, cellsOf, { most = ROWS_OF_A_TABLE, isSought = () => false, attributes } = {}) {
    if (!items.length) return [];
    const rowOf = (item) => tableRow("td", cellsOf(item), { class: isSought(item) ? "sought" : undefined });
    const tableOf = (some) => html("table", { id, ...attributes }, tableRow("th", headings), some.map(rowOf));
    this.tables.set(id, () => tableOf(items));
    const isOpen = this.opened.has(id);
    return [
      tableOf(items.filter((item, at) => isOpen || at < most || isSought(item))),
      html(
        "div",
        { class: "under" },
        items.length > most && html("button", { type: "button", id: `more-${id}`, "data-more": id }, isOpen ? "Fewer" : `All ${grouped(items.length)}`),
        html("button", { type: "button", "data-csv": id, "aria-label": "Save this table as CSV" }, "CSV"),
      ),
    ];
  }

  makeUpTable(colouring, clade, most) {
    const [at, rows, mean] = [colourings.indexOf(colouring), makeUp(colouring, clade), colouring.means?.[clade]];
    // The root holds all of every label.
    const headings = clade === ROOT ? ["Label", "Cells", "of all"] : ["Label", "Cells", "of the clade", "of the label"];
    const cellsOf = ({ label, count }) => [
      [swatch(colouring.colours[label]), colouring.names[label]],
      datum(count),
      shareOf(count, clades.cells[clade]),
      shareOf(count, countOf(colouring, ROOT, label)),
    ].slice(0, headings.length);
    const isSought = ({ label }) => this.state.pick?.terms.some((term) => term[0] === at && term[1] === label);
    const options = { most, isSought, attributes: { "data-colouring": colouring.title } };
    const items = colouring.means ? rows.toSorted((a, b) => a.label - b.label) : rows;
    return [
      rows.length > 0 && html("h3", {}, colouring.title, Number.isFinite(mean) && `: mean ${roughly(mean)}`),
      ...this.table(`labels-${at}`, headings, items, cellsOf, options),
    ];
  }

  markerTable(clade, gene) {
    const against = clades.isUnknown[clade] ? "rest" : this.against;
    const width = markers.isMeasured ? 4 : 1;
    const cellsOf = (row) =>
      [
        geneLink(markers.genes[markers.gene[row]]),
        shareOf(markers.percent[row], 100),
        shareOf(markers.percentOther[row], 100),
        datum(markers.changeInTenths[row] / 10, (markers.changeInTenths[row] / 10).toFixed(1)),
      ].slice(0, width);
    const choice = (own, text) =>
      html("button", { type: "button", id: `against-${own}`, "data-against": own, "aria-pressed": own === against }, text);
    const heading = clades.isUnknown[clade]
      ? ["Its markers, against the other mapped cells"]
      : [isMapped ? "The reference's markers vs " : "Markers vs ", choice("rest", "the rest"), " ", choice("sister", "sister")];
    const isTheirs = isMapped && !clades.isUnknown[clade];
    const headings = ["Gene", isTheirs ? "in it (reference)" : "in it", "in them", "log₂ fold"].slice(0, width);
    const isSought = (row) => markers.genes[markers.gene[row]] === genes?.names[gene];
    return [html("h3", {}, heading), ...this.table("markers", headings, markerRows(clade, against), cellsOf, { isSought })];
  }

  geneBlock(expression, selected) {
    const { name, mean, share } = expression;
    const highest = range(0, endOf[ROOT]).filter((c) => isNarrowest(c) && !Number.isNaN(mean[c])).sort((a, b) => mean[b] - mean[a]);
    const width = 2 + genes.hasShares;
    const cellsOf = (c) => [cladeButton(c), datum(asMean(mean[c]), asMean(mean[c])), datum(share[c].toFixed(3), percent(share[c], 1))].slice(0, width);
    return html(
      "div",
      { id: "gene", class: "shown" },
      html("h2", {}, name, " ", html("span", { class: "id" }, "gene")),
      html("p", {}, `${selected === ROOT ? "All cells" : fullName(selected)}: ${expressionInWords(expression, selected)}${genes.hasShares ? " of the cells" : ""}.`),
      this.table("gene-clades", ["Highest in", "Mean", "Have it"].slice(0, width), highest, cellsOf, { most: 4 }),
    );
  }

  /** By the distance between types if the run was scored, and else by the clades that they share. */
  neighbours(pick, homes) {
    const [[at, own], more] = pick.terms;
    const colouring = colourings[at];
    if (more || pick.clade !== undefined || !["level", "type", "hidden", "column"].includes(colouring.kind)) return [];
    const link = (name, column) => [html("button", { type: "button", class: "clade", "data-label": name, "data-column": column }, name), " "];
    const nearest = colouring.kind !== "column" && nearestTypes.get(colouring.names[own]);
    if (nearest) return html("p", { id: "nearest" }, "Nearest types: ", nearest.flatMap((name) => link(name)));
    const weights = new Map();
    for (const clade of homes) {
      for (const { label, count } of makeUp(colouring, clade)) {
        weights.set(label, (weights.get(label) ?? 0) + (pickedCounts(pick).own[clade] * count) / clades.cells[clade]);
      }
    }
    const others = [...weights].filter(([label]) => label !== own && !isMissing(colouring, label)).sort((a, b) => b[1] - a[1]);
    const links = others.slice(0, 4).flatMap(([label]) => link(colouring.names[label], colouring.title));
    return links.length ? html("p", { id: "nearest" }, "It shares clades with: ", links) : [];
  }

  pickBlock(pick) {
    const { own, all } = pickedCounts(pick);
    const homes = range(0, endOf[ROOT]).filter((clade) => own[clade]).sort((a, b) => own[b] - own[a]);
    const cellsOf = (clade) => [cladeButton(clade), datum(own[clade]), shareOf(own[clade], clades.cells[clade])];
    const suggested = pick.terms.length > 1 && colouringCalled("suggested label", false);
    const ofCell = (cell) => [cells.name[cell], suggested.names[suggested.ofCell[cell]], clades.id[cells.clade[cell]]];
    return html(
      "div",
      { id: "picked", class: "shown" },
      html("h2", {}, pick.title, " ", html("span", { class: "id" }, `${grouped(pick.count)} cells`)),
      all[ROOT] !== pick.count && html("p", { class: "note" }, `The page holds ${grouped(all[ROOT])} of them, and the tables are of those.`),
      suggested && this.table("picked-cells", ["Cell", "Suggested label", "Clade"], pickedCells(pick), ofCell),
      this.table("picked-clades", ["They lie in", "Cells", "of the clade"], homes, cellsOf),
      this.neighbours(pick, homes),
    );
  }

  draw(state) {
    this.state = state;
    const { selected: clade, colouring, expression, pick } = state;
    const focused = this.element.contains(document.activeElement) && document.activeElement.id;
    const tables = (chosen, most) => chosen.filter((c) => c !== byClade).flatMap((c) => this.makeUpTable(c, clade, most));
    const isOurs = key === "hdd" ? "" : `, key=${JSON.stringify(key)}`;
    const isReal = clades.accession[clade] || clades.isUnknown[clade];
    const content = [
      expression && this.geneBlock(expression, clade),
      pick && this.pickBlock(pick),
      html("h2", { id: "selected", tabindex: -1 }, clade === ROOT ? "All cells" : clades.name[clade], " ", html("span", { class: "id" }, clades.id[clade])),
      clade === ROOT && !isNarrowest(ROOT) && html("p", { class: "note" }, "Choose a clade in the tree or on the disk to see its markers."),
      factList(clade),
      tables([colouring], MOST_LABELS_AT_FIRST),
      markers && clade !== ROOT && isReal && this.markerTable(clade, state.gene),
      tables(offered.filter((other) => other !== colouring), ROWS_OF_OTHER_COLOURINGS),
      isReal && html("p", { class: "note" }, "Its cells in Python: ", html("code", {}, `ca.get.cells(adata, "${clades.id[clade]}"${isOurs})`)),
    ];
    this.element.replaceChildren();
    filled(this.element, {}, content);
    if (focused) (byId(focused) ?? byId("selected")).focus({ preventScroll: true });
  }
}
