// Finding clades by their ID, accession or name, by a label, or by a gene that marks them.

const MOST_MATCHES = 40;
const CLADES_OF_A_GENE = 8;

/** The positions of the names that hold the query, with 0 for the very name and 1 for its start. */
function namesLike(query, names) {
  return names.flatMap((name, at) => {
    const start = name.toLowerCase().indexOf(query);
    if (start < 0) return [];
    return [{ at, rank: name.length === query.length ? 0 : 1 + (start > 0), length: name.length }];
  });
}

const bestFirst = (matches) => matches.sort((a, b) => a.rank - b.rank || a.length - b.length).slice(0, MOST_MATCHES);

function cladeMatches(query) {
  // Any short text is part of some accession.
  const byAccession = query.startsWith("ca-") ? namesLike(query, clades.accession) : [];
  const hits = bestFirst([...namesLike(query, clades.id), ...namesLike(query, clades.name), ...byAccession]);
  return hits.map(({ at, rank }) => ({
    rank,
    text: fullName(at),
    note: `clade of ${grouped(clades.cells[at])} cells`,
    change: { selected: at },
  }));
}

const labelChange = (colouring, label) => ({ selected: colouring.home[label], colouring, label });

function labelMatches(query, colouring) {
  const hits = bestFirst(namesLike(query, colouring.names).filter(({ at }) => colouring.totals[at]));
  return hits.map(({ at, rank }) => ({
    rank,
    text: colouring.names[at],
    note: `${colouring.title}: ${grouped(colouring.atHome[at])} of its ${grouped(colouring.totals[at])} cells are in ${fullName(colouring.home[at])}`,
    change: labelChange(colouring, at),
  }));
}

/** The change that shows a label which a table names. "A|B" is the type B in the group A. */
function showingLabel(name) {
  const owners = colourings.filter(({ kind }) => !["clade", "name", "sample"].includes(kind));
  for (const sought of [name, name.split("|").at(-1)]) {
    const colouring = owners.findLast(({ names }) => names.includes(sought));
    if (colouring) return labelChange(colouring, colouring.names.indexOf(sought));
  }
}

/** First the clade whose cells the gene sets apart best. */
function geneMatches(query) {
  const genes = new Map(bestFirst(namesLike(query, markers.genes)).map(({ at, rank }) => [at, { rank, marks: [] }]));
  for (let run = 0; run < markers.start.length - 1; run++) {
    for (let row = markers.start[run]; row < markers.start[run + 1]; row++) {
      genes.get(markers.gene[row])?.marks.push({ row, clade: run >> 1, againstSister: run & 1 });
    }
  }
  const lead = ({ row }) => markers.percent[row] - markers.percentOther[row];
  return [...genes].flatMap(([gene, { rank, marks }]) =>
    marks
      .sort((a, b) => a.againstSister - b.againstSister || lead(b) - lead(a))
      .filter((mark, at) => marks.findIndex(({ clade }) => clade === mark.clade) === at)
      .slice(0, CLADES_OF_A_GENE)
      .map(({ row, clade, againstSister }) => ({
        rank,
        text: markers.genes[gene],
        note:
          `marks ${fullName(clade)}${againstSister ? " against its sister" : ""}` +
          (markers.isMeasured ? `: in ${markers.percent[row]}% of its cells` : ""),
        change: { selected: clade, gene, against: againstSister ? "sister" : "rest" },
      })),
  );
}

function matchesOf(query) {
  const labels = colourings.slice(1).reverse().flatMap((colouring) => labelMatches(query, colouring));
  const all = [...labels, ...(markers ? geneMatches(query) : []), ...cladeMatches(query)];
  return all.sort((a, b) => a.rank - b.rank).slice(0, MOST_MATCHES);
}

class Search {
  constructor(input, list, go) {
    Object.assign(this, { input, list, go, matches: [] });
    input.addEventListener("input", () => this.look());
    input.addEventListener("click", () => this.look());
    input.addEventListener("blur", () => this.setOpen(false));
    input.addEventListener("keydown", (event) => this.press(event));
    // Or the input would lose the focus, and the list close, before the click.
    list.addEventListener("mousedown", (event) => event.preventDefault());
    list.addEventListener("click", ({ target }) => this.take([...list.children].indexOf(target.closest("li"))));
  }

  look() {
    const query = this.input.value.trim().toLowerCase();
    this.matches = query ? matchesOf(query) : [];
    const options = this.matches.map(({ text, note }, at) =>
      html("li", { role: "option", id: `match-${at}` }, text, html("small", {}, note)),
    );
    const none = html("li", { class: "note" }, "No clade, label or marker has that name. Genes that mark no clade are not in this report.");
    this.list.replaceChildren(...(options.length ? options : [none]));
    this.setOpen(query !== "");
    this.point(0);
  }

  setOpen(isOpen) {
    this.list.hidden = !isOpen;
    this.input.setAttribute("aria-expanded", isOpen);
  }

  point(at) {
    this.pointed = Math.min(Math.max(at, 0), this.matches.length - 1);
    [...this.list.children].forEach((option, own) => option.setAttribute("aria-selected", own === this.pointed));
    this.input.setAttribute("aria-activedescendant", byId(`match-${this.pointed}`)?.id ?? "");
    byId(`match-${this.pointed}`)?.scrollIntoView({ block: "nearest" });
  }

  press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && this.list.hidden) this.look();
    else if (step) this.point(this.pointed + step);
    else if (event.key === "Enter") this.take(this.pointed);
    else if (event.key === "Escape" && !this.list.hidden) this.setOpen(false);
    else return;
    event.preventDefault();
  }

  take(at) {
    if (!this.matches[at]) return;
    this.setOpen(false);
    this.go(this.matches[at].change);
  }
}
