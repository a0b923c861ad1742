// Building elements. Text goes in as text nodes, so no name is ever read as markup.

const INK = "#30343a";
const FAINT = "#9aa0a8";
const MUTED = "#565d66";
const ACCENT = "#1f5fa8";
const FONT = "system-ui, sans-serif";

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });

const grouped = new Intl.NumberFormat("en").format;

const roughly = (value) => (Math.abs(value) >= 100 ? grouped(Math.round(value)) : String(Number(value.toPrecision(3))));

/** Works a value out once for each object. */
function remembered(compute) {
  const known = new WeakMap();
  return (subject) => known.get(subject) ?? known.set(subject, compute(subject)).get(subject);
}

/** Never 0% for some cells, nor 100% for not quite all. */
function percent(part, whole) {
  const rounded = Math.round((100 * part) / Math.max(whole, 1));
  if (rounded === 0 && part > 0) return "<1%";
  return rounded === 100 && part < whole ? ">99%" : `${rounded}%`;
}

/** Cut in the middle, as long names often differ only at their ends. */
function shortened(name, most = 200) {
  const letters = [...name.replace(/\p{Cc}/gu, " ")];
  const tail = Math.floor(most / 3);
  if (letters.length > most) letters.splice(most - tail - 1, letters.length - most + 1, "…");
  return letters.join("");
}

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size) {
  ruler.font = `${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

/** Lines that fit, broken at spaces, and within a word only if that is too long by itself. */
function wrapped(text, size, width) {
  if (textWidth(text, size) <= width) return [text];
  const lines = [""];
  for (const word of text.split(/(?<= )/)) {
    for (const piece of textWidth(word, size) > width ? word : [word]) {
      if (lines.at(-1) && textWidth((lines.at(-1) + piece).trimEnd(), size) > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}
