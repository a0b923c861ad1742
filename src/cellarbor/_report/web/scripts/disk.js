// The disk, drawn by Plotly. A selection moves only a veil above it, so no cell is drawn again.

const MOST_RIM_NAMES = 120;
const NARROWEST_NAMED_DISK = 400;
const RIM_NAME_SIZE = 10.5;
const MOST_ROOM_FOR_NAMES = 0.17;
const RARE_SHARE = 0.01;
const SAVED_DISK_SIZE = 680;
const CELL_TRACE = 3;

/** Plotly reads some tags and entities in its texts. */
const plotlyText = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const asPath = (points) => `M${points.map(([x, y]) => `${x.toFixed(4)},${-y.toFixed(4)}`).join("L")}Z`;

const asColumns = (points) => ({ x: points.map((p) => p[0]), y: points.map((p) => p[1]) });

/** The same shuffle every time. */
const shuffledRank = (cell) => (Math.imul(cell + 1, 2654435761) >>> 0) / 2 ** 32;

class Disk {
  constructor(element, select) {
    this.element = element;
    this.select = select;
    this.tooltip = byId("tooltip");
  }

  /** The cells in view. None covers a whole group: the unlabelled go first, and the rare last. */
  choose({ centre, colouring, pick }) {
    const held = range(0, cells.clade.length).filter((cell) => holds(centre, cells.clade[cell]));
    this.picked = new Set(pick ? held.filter((cell) => isPicked(pick, cell)).slice(0, cells.mostDrawn) : []);
    const drawn = held.filter((cell, at) => at < cells.mostDrawn || this.picked.has(cell));
    const counts = new Uint32Array(colouring.names.length);
    for (const cell of drawn) counts[colouring.ofCell[cell]]++;
    const layerOf = (own) => (isMissing(colouring, own) ? 0 : 1 + (counts[own] < RARE_SHARE * drawn.length));
    const rank = (cell) => (this.picked.has(cell) ? 3 : layerOf(colouring.ofCell[cell])) + shuffledRank(cell);
    this.drawn = drawn.sort((a, b) => rank(a) - rank(b));
    this.labels = range(0, counts.length).filter((own) => counts[own]);
  }

  traces({ colouring, pick, expression }, size) {
    const branches = this.fan.branches();
    const lines = [false, true].map((isGraded) => ({
      ...asColumns(
        branches
          .filter(({ clade }) => Boolean(clades.isGraded[clade]) === isGraded)
          .flatMap(({ line }) => [...line, [null, null]]),
      ),
      mode: "lines",
      line: { color: INK, width: branches.length > 300 ? 0.5 : 1, dash: isGraded ? "3px,2px" : "solid" },
      hoverinfo: "skip",
    }));
    const forks = branches.filter((branch) => branch.forks);
    const nodes = {
      ...asColumns(forks.map(({ end }) => end)),
      customdata: forks.map(({ clade }) => clade),
      mode: "markers",
      marker: { color: INK, size: forks.length > 150 ? 1.5 : 4 },
      hoverinfo: "none",
    };
    const shades = expression && Array.from(expression.mean, (mean) => shade(mean, expression));
    const colourOfCell = (cell) => {
      const own = colouring.ofCell[cell];
      if (expression) return shades[cells.clade[cell]];
      if (!pick) return colouring.colours[own];
      if (!this.picked.has(cell)) return "#dcdfe3";
      return isMissing(colouring, own) ? MUTED : colouring.colours[own];
    };
    const width = Math.min(Math.max((0.42 * size) / Math.sqrt(this.drawn.length), 2.2), 7);
    const widthOf = (cell) => (this.picked.has(cell) ? width + 2.5 : width);
    const points = {
      ...asColumns(this.drawn.map((cell) => this.fan.place(cell))),
      mode: "markers",
      marker: {
        color: this.drawn.map(colourOfCell),
        size: pick ? this.drawn.map(widthOf) : width,
        opacity: 1,
        line: { width: 0 },
      },
      hoverinfo: "none",
    };
    return [...lines, nodes, points];
  }

  /** Outward from the rim. Where two would touch, the wider wedge keeps its name. */
  rimNames(tips, nameOf, radius) {
    const anglesOf = (clade) => this.fan.patches[clade].angles;
    const [names, taken] = [[], []];
    for (const clade of tips.toSorted((a, b) => span(anglesOf(b)) - span(anglesOf(a)))) {
      const [angle, text] = [middle(anglesOf(clade)), nameOf(clade)];
      if (taken.some((other) => Math.abs(other - angle) * radius < 1.35 * RIM_NAME_SIZE)) continue;
      taken.push(angle);
      const [x, y] = fromPolar(angle, 1 + (4 + textWidth(text, RIM_NAME_SIZE) / 2) / radius);
      const textangle = (((angle * 180) / Math.PI) % 180) - 90;
      names.push({ x, y, text: plotlyText(text), textangle, showarrow: false, borderpad: 0, xanchor: "center", yanchor: "middle" });
    }
    return names;
  }

  /** The narrowest clades in view, unless they are too many to name, and the room for their names. */
  named(nameOf) {
    const all = this.fan.members.filter(isNarrowest);
    const tips = all.length < 2 || all.length > MOST_RIM_NAMES ? [] : all;
    return { tips, room: Math.max(3, ...tips.map((clade) => 8 + 1.08 * textWidth(nameOf(clade), RIM_NAME_SIZE))) };
  }

  /** On the page, a name that does not fit keeps its first words; or else the ID stands for it. */
  layout(size, nameOf) {
    const fits = (text) => textWidth(text, RIM_NAME_SIZE) <= MOST_ROOM_FOR_NAMES * size;
    nameOf ??= (clade) => {
      const words = shortened(clades.shortName[clade]).split(" ");
      const starts = words.map((_, cut) => words.slice(0, words.length - cut).join(" ") + (cut ? "…" : ""));
      return [...starts, clades.id[clade]].find(fits) ?? "";
    };
    const { tips, room } = size >= NARROWEST_NAMED_DISK ? this.named(nameOf) : { tips: [], room: 3 };
    const annotations = this.rimNames(tips, nameOf, size / 2 - room);
    const reach = size / (size - 2 * room);
    const axis = { visible: false, fixedrange: true, range: [-reach, reach] };
    return {
      width: size,
      height: size,
      margin: { l: 0, r: 0, t: 0, b: 0 },
      font: { family: FONT, size: RIM_NAME_SIZE, color: INK },
      xaxis: axis,
      yaxis: { ...axis },
      showlegend: false,
      dragmode: false,
      hovermode: "closest",
      hoverdistance: 10,
      annotations,
      shapes: [{ type: "circle", x0: -1, y0: -1, x1: 1, y1: 1, line: { color: FAINT, width: 1 } }],
    };
  }

  async draw(state) {
    this.state = state;
    this.fan = new Fan(state.centre);
    this.choose(state);
    const layout = this.layout(state.width);
    const [low, high] = layout.xaxis.range;
    byId("veil").setAttribute("viewBox", [low, low, high - low, high - low].join(" "));
    this.mark(state.selected);
    this.tooltip.hidden = true;
    byId("disk-note").textContent = this.note(state);
    this.element.ariaBusy = true;
    // The tree and the details answer first, as thousands of cells take a moment.
    await new Promise((resolve) => setTimeout(resolve, 20));
    if (this.state !== state) return;
    await Plotly.react(this.element, this.traces(state, state.width), layout, { displayModeBar: false });
    if (!this.isListening) this.listen();
    this.element.ariaBusy = false;
  }

  /** Outlines the selected clade, and veils the other cells unless some are picked or a gene is shown. */
  mark(selected) {
    if (selected === this.fan.centre) return byId("veil").replaceChildren();
    const outline = asPath(this.fan.outline(selected));
    const ring = [0.995, HUB].map((radius) => asPath(arc(0, 2 * Math.PI, radius))).join("");
    const veil = svg("path", { d: this.state.pick || this.state.expression ? "" : ring + outline });
    byId("veil").replaceChildren(veil, svg("path", { d: outline, class: "outline" }));
  }

  note({ centre, pick, expression }) {
    const [drawn, all] = [this.drawn.length, clades.cells[centre]];
    const whose = centre === ROOT ? "" : ` of ${fullName(centre)}`;
    const which = drawn < all
      ? `${grouped(drawn)} of the ${grouped(all)} cells${whose}, small groups more fully`
      : `All ${grouped(all)} cells${whose}`;
    let how = "Each cloud is a clade, with similar cells together.";
    if (pick) how = `In colour are ${this.picked.size < pick.count ? `${grouped(this.picked.size)} of ` : ""}the ${grouped(pick.count)} cells of “${pick.title}”.`;
    if (expression) how = `Each has the colour of its clade's mean of ${expression.name}, and not of its own value.`;
    return `${which}. ${how} The lines, not the gaps, tell how clades are related.`;
  }

  listen() {
    this.isListening = true;
    const cellAt = (point) => (point.curveNumber === CELL_TRACE ? this.drawn[point.pointNumber] : undefined);
    const cladeAt = (point) => cells.clade[cellAt(point)] ?? point.customdata;
    this.element.on("plotly_click", ({ points: [point] }) => this.select(cladeAt(point)));
    this.element.on("plotly_unhover", () => (this.tooltip.hidden = true));
    this.element.on("plotly_hover", ({ points: [point], event }) => this.tell(cellAt(point), cladeAt(point), event));
  }

  tell(cell, clade, { clientX, clientY }) {
    const { colouring, expression } = this.state;
    const finest = colourings.findLast(isOfTypes);
    const told = cell === undefined ? [] : colourings.filter((c) => c !== byClade && [colouring, finest].includes(c));
    this.tooltip.replaceChildren(
      html("b", {}, cell === undefined ? `${grouped(clades.cells[clade])} cells` : cells.name[cell]),
      html("div", {}, `clade: ${fullName(clade)}`),
      ...told.map(({ title, names, ofCell }) => html("div", {}, `${title}: ${names[ofCell[cell]]}`)),
      ...(expression ? [html("div", {}, `${expression.name} in the clade: ${expressionInWords(expression, clade)}`)] : []),
    );
    this.tooltip.hidden = false;
    const frame = this.element.getBoundingClientRect();
    this.tooltip.style.left = "0";
    const left = Math.min(clientX - frame.left + 12, frame.width - this.tooltip.offsetWidth - 1);
    Object.assign(this.tooltip.style, { left: `${left}px`, top: `${clientY - frame.top + 16}px` });
  }

  /** At a fixed size, with whole names and the whole legend, and without the selection. */
  async figure() {
    const nameOf = (clade) => shortened(fullName(clade));
    const size = Math.round(SAVED_DISK_SIZE + 2 * this.named(nameOf).room);
    const plot = { data: this.traces(this.state, SAVED_DISK_SIZE), layout: this.layout(size, nameOf) };
    const text = await Plotly.toImage(plot, { format: "svg", width: size, height: size, imageDataOnly: true });
    const picture = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    const { colouring, pick, expression } = this.state;
    const labels = pick ? [...new Set([...this.picked].map((cell) => colouring.ofCell[cell]))] : this.labels;
    return {
      picture: sideBySide(picture, expression ? geneKey(genes.measure, expression) : legendFigure(colouring, labels, size)),
      title: `The cells around their tree, by ${expression?.name ?? colouring.title}`,
      notes: [`${this.note(this.state)} A dashed split has no gap in the data.`],
      warnings: cautions,
    };
  }
}
