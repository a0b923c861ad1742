// The tree, as text and lines. It opens from the top, so that thousands of clades stay usable.

const LINE = 14;
const BETWEEN_ROWS = 5;
const ROWS_AT_FIRST = 80;
const BAR = 26;
const MOST_PIECES = 24;

class Tree {
  constructor(frame, { select, selectInView, centreOn, redrawn }) {
    Object.assign(this, { frame, redrawn });
    this.element = svg("svg", {
      id: "tree",
      role: "tree",
      tabindex: 0,
      "aria-label": "The tree of clades",
      "aria-describedby": "tree-help",
      "font-size": 12.5,
    });
    frame.append(this.element);
    this.openLargest();
    this.element.addEventListener("click", ({ target }) => {
      const item = target.closest("[role=treeitem]");
      if (!item) return;
      const clade = Number(item.dataset.position);
      const folds = !isNarrowest(clade) && (target.matches(".folded") || clade === this.selected);
      if (folds) this.fold(clade);
      (folds ? select : selectInView)(clade);
    });
    this.element.addEventListener("keydown", (event) => {
      const next = this.reachedBy(event.key);
      if (next !== undefined) select(next);
      else if (event.key === " ") this.fold(this.selected);
      else if (event.key === "Enter") centreOn(this.selected);
      else return;
      event.preventDefault();
    });
  }

  openLargest() {
    const divided = range(0, endOf[ROOT]).filter((clade) => !isNarrowest(clade));
    this.nDivided = divided.length;
    this.open = new Set(divided.sort((a, b) => clades.cellsInRun[b] - clades.cellsInRun[a]).slice(0, ROWS_AT_FIRST - 1));
  }

  get isAllOpen() {
    return this.open.size === this.nDivided;
  }

  openAllOrFew() {
    if (this.isAllOpen) this.openLargest();
    else this.open = new Set(range(0, endOf[ROOT]).filter((clade) => !isNarrowest(clade)));
    this.reveal(this.selected);
    this.draw();
  }

  fold(clade) {
    if (isNarrowest(clade)) return;
    if (!this.open.delete(clade)) this.open.add(clade);
    this.draw();
  }

  /** Gives whether anything had to be opened. */
  reveal(clade) {
    const before = this.open.size;
    for (let above = clades.parent[clade]; above >= ROOT; above = clades.parent[above]) this.open.add(above);
    return this.open.size > before;
  }

  reachedBy(keyName) {
    const { selected, ends } = this;
    const isOwn = (end) => holds(selected, end);
    const [first, last] = [ends.findIndex(isOwn), ends.findLastIndex(isOwn)];
    return {
      ArrowDown: ends[this.open.has(selected) ? first : last + 1] ?? selected,
      ArrowUp: ends[first - 1] ?? selected,
      ArrowLeft: Math.max(clades.parent[selected], ROOT),
      ArrowRight: partsOf(selected)[0] ?? selected,
      Home: ends[0],
      End: ends.at(-1),
    }[keyName];
  }

  endsWithin(clade) {
    return this.open.has(clade) ? this.ends.filter((end) => holds(clade, end)) : [clade];
  }

  /** Its name; and under that its ID, its size, and what it has of that which is being shown. */
  words(clade) {
    const { colouring, pick, expression } = this.state;
    const more = isNarrowest(clade) ? "" : ` in ${grouped((endOf[clade] - clade + 1) / 2)} clades`;
    const picked = pick && pickedCounts(pick).all[clade];
    let about = description(colouring, clade);
    if (pick) about = picked ? `${grouped(picked)} shown` : "";
    if (expression) about = expressionInWords(expression, clade);
    const name = clade === ROOT ? "All cells" : shortened(clades.name[clade]);
    return [name, [clades.id[clade], `${grouped(clades.cells[clade])} cells${more}`, shortened(about)].filter(Boolean).join(" · ")];
  }

  /** A row grows by as many lines as its words need to fit within `width`. */
  arrange(width) {
    this.shown = [];
    for (let c = ROOT; c < endOf[ROOT]; c = this.open.has(c) ? c + 1 : endOf[c]) this.shown.push(c);
    this.ends = this.shown.filter((clade) => !this.open.has(clade));
    const forks = this.shown.filter((clade) => this.open.has(clade)).reverse();
    const [y, level] = [{}, {}];
    for (const clade of forks) level[clade] = Math.max(...partsOf(clade).map((part) => level[part] ?? 0)) + 1;
    const depth = level[ROOT] ?? 1;
    const step = Math.min(Math.max((0.22 * width) / depth, 3), 24);
    this.tipX = 8 + step * depth;
    this.hasBar = this.state.colouring !== byClade || this.state.pick || this.state.expression;
    this.textX = this.tipX + 12 + (this.hasBar ? BAR + 5 : 0);
    const room = Math.max(width - this.textX - 4, 130);
    [this.rows, this.height, this.width] = [{}, 0, Math.max(width, this.textX + room + 4)];
    for (const clade of this.ends) {
      const [name, rest] = this.words(clade);
      const lines = [name ? wrapped(name, 12.5, room) : [], wrapped(rest, 11, room)];
      this.rows[clade] = { lines, top: this.height, height: LINE * lines.flat().length + BETWEEN_ROWS };
      y[clade] = this.height + this.rows[clade].height / 2;
      this.height += this.rows[clade].height;
    }
    for (const clade of forks) y[clade] = middle(partsOf(clade).map((part) => y[part]));
    this.at = (clade) => [this.tipX - step * (level[clade] ?? 0), y[clade]];
  }

  lines(isGraded) {
    const toBar = (clade) => (this.hasBar && isNarrowest(clade) ? 9 : 0);
    const elbows = this.shown
      .filter((clade) => clade !== ROOT && Boolean(clades.isGraded[clade]) === isGraded)
      .map((clade) => `M${this.at(clades.parent[clade])}V${this.at(clade)[1]}H${this.at(clade)[0] + toBar(clade)}`);
    return svg("path", { d: elbows.join(""), fill: "none", stroke: INK, "stroke-dasharray": isGraded ? "3 2" : undefined });
  }

  /** The clade's cells by their colours; or the share of the picked cells that it holds; or a gene. */
  bar(clade, x, y) {
    const { colouring, pick, expression } = this.state;
    if (expression) return [geneDot(expression, clade, expression, x + BAR / 2, y)];
    const piece = (share, fill) => svg("rect", { x: (x += BAR * share) - BAR * share, y: y - 6, width: BAR * share, height: 12, fill });
    const whole = svg("rect", { x, y: y - 6, width: BAR, height: 12, fill: "#eef0f2" });
    if (pick) return [whole, piece(pickedCounts(pick).all[clade] / Math.max(pickedCounts(pick).all[ROOT], 1), ACCENT)];
    const labels = makeUp(colouring, clade).slice(0, MOST_PIECES);
    if (colouring.means) labels.sort((a, b) => a.label - b.label);
    return [whole, ...labels.map(({ label, count }) => piece(count / clades.cells[clade], colouring.colours[label]))];
  }

  row(clade, x, y) {
    const { lines: [name, rest], top, height } = this.rows[clade];
    const line = (text, at, attributes) => svg("tspan", { x: this.textX, y: top + (at + 1) * LINE, ...attributes }, text);
    const fill = this.hasBar && isNarrowest(clade) ? "none" : colourOf(clade);
    return [
      svg("rect", { x: x - 5, y: top, width: "100%", height, fill: "none", "pointer-events": "all" }),
      isNarrowest(clade)
        ? svg("circle", { cx: x + 2, cy: y, r: 5, fill })
        : svg("path", { class: "folded", d: `M${x - 3},${y}l12,-8v16z`, fill }),
      ...(this.hasBar ? this.bar(clade, x + 11, y) : []),
      svg(
        "text",
        { fill: clades.isUnknown[clade] ? "#b3261e" : INK },
        name.map((text, at) => line(text, at, { class: "name" })),
        rest.map((text, at) => line(text, name.length + at, { fill: MUTED, "font-size": 11 })),
      ),
    ];
  }

  item(clade) {
    const [x, y] = this.at(clade);
    const about = shortened(`${fullName(clade)}, ${grouped(clades.cells[clade])} cells`);
    const attributes = {
      id: `branch-${clade}`,
      role: "treeitem",
      "data-position": clade,
      "aria-label": about,
      "aria-level": clades.id[clade].length,
      "aria-expanded": isNarrowest(clade) ? undefined : this.open.has(clade),
    };
    const fork = { cx: x, cy: y, r: 2.8, fill: INK, stroke: "#fff", "stroke-opacity": 0, "stroke-width": 8 };
    return svg("g", attributes, svg("title", {}, about), this.open.has(clade) ? svg("circle", fork) : this.row(clade, x, y));
  }

  draw(state = this.state, width = this.frame.clientWidth) {
    this.state = state;
    this.arrange(width);
    this.band = svg("rect", { class: "selection", width: "100%", fill: "#e6effa" });
    this.ring = svg("circle", { class: "selection", r: 6, fill: "none", stroke: ACCENT, "stroke-width": 2, "pointer-events": "none" });
    const items = this.shown.map((clade) => this.item(clade));
    this.element.replaceChildren(this.band, this.lines(false), this.lines(true), ...items, this.ring);
    filled(this.element, { width: Math.floor(this.width), height: this.height }, []);
    byId("open-all").textContent = this.isAllOpen ? "Open fewer" : "Open all";
    byId("open-all").hidden = this.isAllOpen && this.nDivided < ROWS_AT_FIRST;
    this.highlight();
    this.redrawn();
  }

  mark(selected) {
    byId(`branch-${this.selected}`)?.removeAttribute("aria-selected");
    this.selected = selected;
    if (this.reveal(selected)) this.draw();
    else this.highlight();
    const [, y] = this.at(selected);
    const { scrollTop, clientHeight } = this.frame;
    if (selected !== ROOT && (y < scrollTop + 2 * LINE || y > scrollTop + clientHeight - 2 * LINE)) {
      this.frame.scrollTop = y - clientHeight / 2;
    }
  }

  highlight() {
    const selected = byId(`branch-${this.selected}`) ? this.selected : ROOT;
    const own = selected === ROOT ? [] : this.ends.filter((end) => holds(selected, end));
    const [cx, cy] = this.at(selected);
    const [first, last] = [own[0], own.at(-1)].map((end) => this.rows[end] ?? { top: 0, height: 0 });
    filled(this.band, { y: first.top, height: last.top + last.height - first.top }, []);
    filled(this.ring, { cx, cy, visibility: this.open.has(selected) ? "visible" : "hidden" }, []);
    byId(`branch-${selected}`).setAttribute("aria-selected", true);
    this.element.setAttribute("aria-activedescendant", `branch-${selected}`);
  }

  /** Every open row, not only those in sight, with no name broken. */
  figure() {
    const { colouring, pick, expression } = this.state;
    const longest = Math.max(...this.ends.flatMap((clade) => this.words(clade).map((text) => textWidth(text, 12.5))));
    this.draw(this.state, Math.max(1.5 * longest + 80, longest + this.textX + 8));
    const copy = this.element.cloneNode(true);
    for (const mark of copy.querySelectorAll(".selection")) mark.remove();
    const used = new Set(this.ends.flatMap((clade) => makeUp(colouring, clade).slice(0, MOST_PIECES).map(({ label }) => label)));
    let [keys, how] = [[], ""];
    if (expression) keys = [geneKey(genes.measure, expression, true)];
    else if (pick) how = `A bar is the clade's share of the ${grouped(pick.count)} cells of “${pick.title}”.`;
    else if (this.hasBar) [keys, how] = [[legendFigure(colouring, [...used].sort((a, b) => a - b), this.height)], "A bar shows the clade's cells by their labels."];
    this.draw();
    return {
      picture: sideBySide(copy, ...keys),
      title: `The tree of clades${this.hasBar ? `, with ${expression?.name ?? pick?.title ?? colouring.title}` : ""}`,
      notes: [`A dashed split has no gap in the data. A triangle holds several clades. Lengths mean nothing. ${how}`],
      warnings: cautions,
    };
  }

  table() {
    const rows = clades.id.map((id, clade) => [
      ...[id, clades.name[clade], clades.id[clades.parent[clade]] ?? "", clades.cells[clade]],
      ...facts.slice(1).map(({ texts, ofClade }) => texts[ofClade[clade]]),
    ]);
    return [["clade", "name", "parent", "cells", ...facts.slice(1).map(({ title }) => title)], ...rows];
  }
}
