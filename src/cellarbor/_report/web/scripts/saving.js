// Saving a figure as SVG or PNG, and a table as CSV.

const PNG_SCALE = 3;
// Browsers give up on a larger canvas.
const LONGEST_CANVAS_SIDE = 32000;
const MOST_CANVAS_PIXELS = 1e8;

async function asPng(source) {
  const image = new Image();
  image.src = URL.createObjectURL(source);
  await image.decode();
  const { naturalWidth: width, naturalHeight: height } = image;
  const scale = Math.min(
    PNG_SCALE,
    LONGEST_CANVAS_SIDE / Math.max(width, height),
    Math.sqrt(MOST_CANVAS_PIXELS / (width * height)),
  );
  const canvas = html("canvas", { width: Math.round(width * scale), height: Math.round(height * scale) });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function save(figure, name, form) {
  const source = new Blob([new XMLSerializer().serializeToString(figure)], { type: "image/svg+xml" });
  download(form === "png" ? await asPng(source) : source, `${name}.${form}`);
}

const plainText = (element) => element?.textContent.replace(/\s+/g, " ").trim() ?? "";

/** A table's rows with plain numbers, and with the IDs of clades in columns of their own. */
function rowsOf(table) {
  const rows = [...table.rows].map((row) => [...row.cells]);
  const soleClade = (cell) => cell.querySelector(":scope > button[data-clade]:only-child");
  const isOfClades = rows[0].map((_, at) => rows.some((row) => soleClade(row[at])));
  return rows.map((row, line) =>
    row.flatMap((cell, at) => {
      const [text, number] = [plainText(cell), cell.querySelector("data")];
      if (!isOfClades[at]) return number && plainText(number) === text ? Number(number.value) : text.replace(/^–$/, "");
      if (line === 0) return [`${text} ID`, text];
      const button = soleClade(cell);
      return button ? [button.dataset.clade, text.replace(plainText(button), () => plainText(button.querySelector(".name")))] : ["", text];
    }),
  );
}

/** As _io/tables/writing.py: no text is a formula. The mark at the start tells Excel that it is UTF-8. */
function saveTable(rows, name) {
  const field = (value) => {
    if (typeof value === "number") return value;
    const text = /^'*[=+\-@\t\r]/.test(value) ? `'${value}` : value;
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  download(new Blob(["\ufeff", ...rows.map((row) => `${row.map(field).join()}\r\n`)], { type: "text/csv" }), `${name}.csv`);
}

/** One that matplotlib drew. It has its own title and warnings. */
function figureOnPage(name) {
  const picture = byId(name).querySelector("svg").cloneNode(true);
  // Its size is in points.
  for (const side of ["width", "height"]) picture.setAttribute(side, (parseFloat(picture.getAttribute(side)) * 4) / 3);
  return { picture, notes: [plainText(byId(name).parentElement.querySelector(".note"))], warnings: cautions };
}

/** A picture that stands alone: with its title, how to read it, its warnings and its source. */
function captioned({ picture, title, notes, warnings }) {
  const width = Math.max(Math.ceil(picture.getAttribute("width")), 520) + 24;
  const content = [];
  let y = 8;
  const write = (text, size, attributes) => {
    for (const line of text ? wrapped(text, size, (width - 24) / 1.2) : []) {
      content.push(svg("text", { x: 12, y: (y += 1.4 * size), "font-size": size, fill: INK, ...attributes }, line));
    }
  };
  write(title, 16, { "font-weight": "bold" });
  content.push(filled(picture, { x: 12, y: y + 8 }, []));
  y += 12 + Number(picture.getAttribute("height"));
  for (const note of notes) write(note, 12);
  for (const warning of warnings) write(`Warning: ${warning}`, 12, { fill: "#b3261e" });
  write(document.title, 11, { fill: MUTED });
  const height = Math.ceil(y + 14);
  return svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT }, svg("rect", { width, height, fill: "#fff" }), content);
}

/** Some SVG elements side by side, as one figure. */
function sideBySide(...figures) {
  let [width, height] = [0, 0];
  for (const figure of figures) {
    figure.setAttribute("x", width);
    width += Number(figure.getAttribute("width"));
    height = Math.max(height, Number(figure.getAttribute("height")));
  }
  return svg("svg", { width, height }, figures);
}
