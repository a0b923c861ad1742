// The legend of a colouring: as buttons on the page, and whole beside a saved figure.

const MOST_LEGEND_BUTTONS = 150;
const LEGEND_ROW = 17;

/** The label that is shown alone, if it is one of the colouring in use. */
function pickedLabel({ pick, colouring }) {
  const isPlain = pick?.terms.length === 1 && pick.clade === undefined;
  return isPlain && colourings[pick.terms[0][0]] === colouring ? pick.terms[0][1] : undefined;
}

class Legend {
  constructor(element, choose) {
    this.element = element;
    element.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (button) choose(Number(button.value));
    });
    // One stop for the Tab key; the arrows go on from there.
    element.addEventListener("keydown", (event) => {
      const side = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[event.key];
      if (side) event.target[side]?.focus();
    });
  }

  show({ colouring, expression }, labels) {
    if (expression) return this.element.replaceChildren(geneKey(`${expression.name}: ${genes.measure}`, expression, true));
    const listed = colouring === byClade ? [] : labels.slice(0, MOST_LEGEND_BUTTONS);
    const buttons = listed.map((label, at) =>
      html(
        "button",
        { type: "button", value: label, tabindex: at ? -1 : 0 },
        swatch(colouring.colours[label]),
        colouring.names[label],
      ),
    );
    const note = listed.length
      ? `and ${grouped(labels.length - listed.length)} more, which the search finds`
      : "Each narrowest clade has the colour of its dot in the tree.";
    this.element.replaceChildren(...buttons);
    if (listed.length < labels.length) this.element.append(html("span", { class: "note" }, note));
  }

  mark(chosen) {
    for (const button of this.element.querySelectorAll("button")) {
      button.setAttribute("aria-pressed", Number(button.value) === chosen);
    }
  }
}

/** In as many columns as the labels need. */
function legendFigure(colouring, labels, leastHeight) {
  const nameOf = (label) => {
    const clade = colouring === byClade ? positionOf.get(colouring.names[label]) : undefined;
    return shortened(clade === undefined ? colouring.names[label] : fullName(clade));
  };
  const mostRows = Math.max(Math.floor(leastHeight / LEGEND_ROW) - 3, Math.ceil(Math.sqrt(10 * labels.length)));
  const rows = Math.ceil(labels.length / Math.ceil(labels.length / mostRows)) || 0;
  const title = shortened(colouring.title);
  const content = [svg("text", { x: 10, y: 24, "font-weight": "bold" }, title)];
  let x = 10;
  for (let first = 0; first < labels.length; first += rows) {
    const column = labels.slice(first, first + rows);
    column.forEach((label, row) => {
      const y = 44 + row * LEGEND_ROW;
      content.push(svg("circle", { cx: x + 5, cy: y - 4, r: 5, fill: colouring.colours[label] }));
      content.push(svg("text", { x: x + 15, y }, nameOf(label)));
    });
    // With room for a wider font in the program that opens the file.
    x += 28 + 1.15 * Math.max(...column.map((label) => textWidth(nameOf(label), 12)));
  }
  const width = Math.ceil(Math.max(x, 20 + 1.3 * textWidth(title, 12)));
  const height = 44 + rows * LEGEND_ROW;
  return svg("svg", { width, height, "font-size": 12, fill: INK }, content);
}
