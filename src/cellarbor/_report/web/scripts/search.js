// Finding clades by their ID, accession or name, by a label, or by a gene.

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
  // Its very ID goes before a gene or a label that is called the same.
  const byItsId = namesLike(query, clades.id).map((hit) => ({ ...hit, rank: hit.rank || -1 }));
  const hits = bestFirst([...byItsId, ...namesLike(query, clades.name), ...byAccession]);
  return hits
    .filter((hit, at) => hits.findIndex((other) => other.at === hit.at) === at)
    .map(({ at, rank }) => ({
      rank,
      kind: clades.isUnknown[at] ? "unknown group" : "clade",
      text: fullName(at),
      note: `${grouped(clades.cells[at])} ${isMapped ? "mapped " : ""}cells`,
      change: () => ({ selected: at }),
    }));
}

function labelMatches(query, colouring) {
  const hits = bestFirst(namesLike(query, colouring.names)).filter(({ at }) => countOf(colouring, ROOT, at));
  return hits.map(({ at, rank }) => ({
    rank,
    kind: "label",
    text: colouring.names[at],
    note: `${grouped(countOf(colouring, ROOT, at))} cells have it in “${colouring.title}”`,
    change: () => showing(pickOfLabel(colouring, at), colouring),
  }));
}

/** For each marker, the clade whose cells it sets apart best; against the rest if it can. */
const bestMarked = remembered(() => {
  const best = new Map();
  for (let run = 0; run < markers.start.length - 1; run++) {
    for (let row = markers.start[run]; row < markers.start[run + 1]; row++) {
      const [name, lead] = [markers.genes[markers.gene[row]], markers.percent[row] - markers.percentOther[row] - 200 * (run & 1)];
      if (!(best.get(name)?.lead >= lead)) best.set(name, { lead, selected: run >> 1, against: run & 1 ? "sister" : "rest" });
    }
  }
  return best;
});

/** Without the values of the genes, a marker still leads to its clade. */
function geneMatches(query) {
  const names = genes?.names ?? markers?.genes ?? [];
  return bestFirst(namesLike(query, names)).map(({ at, rank }) => {
    const { selected = ROOT, against } = (markers && bestMarked(markers).get(names[at])) ?? {};
    const marks = selected !== ROOT && `marks ${fullName(selected)}${against === "sister" ? " against its sister" : ""}`;
    return {
      rank,
      kind: "gene",
      text: names[at],
      note: [genes && "expression in every clade", marks].filter(Boolean).join("; "),
      change: () => ({ selected, against, centre: ROOT, gene: genes ? at : undefined }),
    };
  });
}

function listMatches(text) {
  const listed = genes ? genesListed(text) : [];
  const found = listed.filter((name) => geneNamed(name) !== undefined);
  if (found.length < 2) return [];
  return [{ rank: 1, kind: "genes", text: found.join(", "), note: "as a dot plot", change: () => ({ listed }) }];
}

function matchesOf(text) {
  const query = text.toLowerCase();
  const owners = offered.filter(({ kind }) => !["clade", "measure"].includes(kind)).reverse();
  const labels = owners.sort((a, b) => isOfTypes(b) - isOfTypes(a)).flatMap((colouring) => labelMatches(query, colouring));
  const all = [...labels, ...geneMatches(query), ...cladeMatches(query), ...listMatches(text)];
  return all.sort((a, b) => a.rank - b.rank).slice(0, MOST_MATCHES);
}

function noMatch() {
  if (!genes) return "No clade, label or marker has that name. The data hold no expression of other genes.";
  const leftOut = ` The page had no room for ${grouped(genes.nLeftOut)} genes, which ca.pl.dotplot shows.`;
  return `No clade, label or gene has that name.${genes.nLeftOut ? leftOut : ""}`;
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
    const query = this.input.value.trim();
    this.matches = query ? matchesOf(query) : [];
    const options = this.matches.map(({ kind, text, note }, at) =>
      html("li", { role: "option", id: `match-${at}` }, html("span", { class: "kind" }, kind), " ", text, html("small", {}, note)),
    );
    const none = html("li", { class: "note" }, noMatch());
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
    this.go(this.matches[at].change());
  }
}
