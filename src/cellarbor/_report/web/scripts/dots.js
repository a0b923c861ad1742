// The dot plot: a list of genes against the rows that are open in the tree.

const MOST_DOT_GENES = 100;
const MOST_DOT_ROWS = 300;
const GENES_AT_FIRST = 30;
const DOT_STEP = 20;

class Dots {
  constructor(input, frame, rowsOfTree) {
    Object.assign(this, { input, frame, rowsOfTree });
    input.addEventListener("input", () => this.draw());
    byId("dots-relative").addEventListener("change", () => this.draw());
    // It waits until it is in sight, so that the page opens without unpacking the genes.
    new IntersectionObserver((entries) => {
      this.isInSight = entries.at(-1).isIntersecting;
      this.follow();
    }).observe(frame);
  }

  follow() {
    if (this.isInSight && this.rowsOfTree().slice(0, MOST_DOT_ROWS).join() !== this.rows?.join()) this.draw();
  }

  show(names) {
    this.input.value = names.join(", ");
    this.draw();
    byId("genes").scrollIntoView();
  }

  /** Until the reader lists some, the best marker of each row. */
  chosen() {
    const typed = genesListed(this.input.value);
    if (typed.length) return typed;
    const best = new Set();
    for (const clade of this.rows) {
      const own = markerRows(clade, "rest").map((row) => markers.genes[markers.gene[row]]);
      best.add(own.find((name) => !best.has(name) && geneNumbers.has(name)));
    }
    best.delete(undefined);
    return [...best].filter((_, at) => at % Math.ceil(best.size / GENES_AT_FIRST) === 0);
  }

  async draw() {
    const all = this.rowsOfTree();
    const rows = (this.rows = all.slice(0, MOST_DOT_ROWS));
    const names = this.chosen();
    const absent = names.filter((name) => geneNamed(name) === undefined);
    const found = [...new Set(names.map(geneNamed))].filter((gene) => gene !== undefined);
    this.notes = [
      absent.length && `Not in this report: ${absent.join(", ")}.`,
      found.length > MOST_DOT_GENES && `These are the first ${MOST_DOT_GENES} genes.`,
      all.length > rows.length && `These are the first ${MOST_DOT_ROWS} of ${grouped(all.length)} rows: fold the tree, or centre on a clade.`,
    ].filter(Boolean);
    byId("dots-note").textContent = this.notes.join(" ");
    this.frame.ariaBusy = true;
    const columns = await Promise.all(found.slice(0, MOST_DOT_GENES).map(expressionOf));
    if (rows !== this.rows) return;
    this.columns = columns;
    this.frame.replaceChildren(this.picture(rows, columns));
    this.frame.ariaBusy = false;
  }

  picture(rows, columns) {
    const isRelative = byId("dots-relative").checked;
    const rangeOf = (some) => ({
      low: Math.min(0, ...some.map(({ low }) => low)),
      high: Math.max(LEAST_RANGE, ...some.map(({ mean }) => Math.max(...rows.map((clade) => mean[clade] || 0)))),
    });
    const common = rangeOf(columns);
    const scales = columns.map((column) => (isRelative ? rangeOf([column]) : common));
    const longest = (texts) => Math.ceil(1.12 * Math.max(0, ...texts.map((text) => textWidth(text, 12))));
    const top = 14 + longest(columns.map(({ name }) => name));
    const [xOf, yOf] = [(at) => (at + 0.7) * DOT_STEP, (at) => top + (at + 0.5) * DOT_STEP];
    const labelOf = (clade) => `${fullName(clade)}: ${grouped(clades.cells[clade])} cells`;
    const heads = columns.map(({ name }, at) => svg("text", { transform: `translate(${xOf(at) + 4},${top - 4})rotate(-90)` }, name));
    const lines = rows.map((clade, row) =>
      svg(
        "g",
        { "data-clade": clades.id[clade] },
        row % 2 === 0 && svg("rect", { y: yOf(row) - DOT_STEP / 2, width: "100%", height: DOT_STEP, fill: "#f6f7f9" }),
        columns.map((column, at) => {
          const dot = geneDot(column, clade, scales[at], xOf(at), yOf(row));
          return dot && filled(dot, {}, [svg("title", {}, `${column.name}: ${expressionInWords(column, clade)}`)]);
        }),
        svg("text", { x: xOf(columns.length) - 4, y: yOf(row) + 4 }, labelOf(clade)),
      ),
    );
    const key = isRelative ? geneKey("mean, from each gene's lowest to its highest", { low: 0, high: 1 }, true) : geneKey(genes.measure, common, true);
    key.setAttribute("y", yOf(rows.length));
    const width = Math.max(xOf(columns.length) + longest(rows.map(labelOf)), 380);
    return svg("svg", { width, height: yOf(rows.length) + 58, "font-size": 12, fill: INK }, heads, lines, key);
  }

  async figure() {
    await this.draw();
    return { picture: this.frame.firstChild.cloneNode(true), title: "Genes by clade", notes: this.notes, warnings: cautions };
  }

  async table() {
    await this.draw();
    const known = (value) => (Number.isNaN(value) ? "" : Number(value.toFixed(3)));
    const rows = this.rows.flatMap((clade) =>
      this.columns.map(({ name, mean, share }) => [
        ...[clades.id[clade], clades.name[clade], clades.cells[clade]],
        ...[name, known(mean[clade]), genes.hasShares ? known(share[clade]) : ""],
      ]),
    );
    return [["clade", "name", "cells", "gene", genes.measure, "share of cells"], ...rows];
  }
}
