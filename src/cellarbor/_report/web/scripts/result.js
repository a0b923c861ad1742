// The result that the page was made from. A clade is its position in preorder.

const ARRAYS = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array };

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

const unpack = (_, value) => (value?.packed ? new ARRAYS[value.packed](bytesOf(value.bytes).buffer) : value);

const result = JSON.parse(byId("data").textContent, unpack);
const { key, clades, facts, markers, genes, colourings, cells, cautions, isMapped, describedBy } = result;
const nearestTypes = new Map(result.nearestTypes);

const ROOT = 0;
const positionOf = new Map(clades.id.map((id, clade) => [id, clade]));
const range = (from, to) => Array.from({ length: to - from }, (_, step) => from + step);

/** A clade holds the positions from its own up to, but without, its end. */
const endOf = clades.id.map((_, clade) => clade + 1);
for (let clade = endOf.length - 1; clade > ROOT; clade--) {
  endOf[clades.parent[clade]] = Math.max(endOf[clades.parent[clade]], endOf[clade]);
}

const holds = (outer, inner) => outer <= inner && inner < endOf[outer];
const isNarrowest = (clade) => endOf[clade] === clade + 1;
const partsOf = (clade) => (isNarrowest(clade) ? [] : [clade + 1, endOf[clade + 1]]);
const sisterOf = (clade) => partsOf(clades.parent[clade]).find((part) => part !== clade);
const fullName = (clade) => `${clades.name[clade]} ${clades.id[clade]}`.trim();

const [byClade] = colourings;
const offered = colourings.filter(({ kind }) => kind !== "hidden");
const cladeColours = new Map(byClade.names.map((id, code) => [id, byClade.colours[code]]));
const colourOf = (clade) => (isNarrowest(clade) ? cladeColours.get(clades.id[clade]) : FAINT);
const isOfTypes = ({ kind }) => kind === "level" || kind === "type";
const isMissing = (colouring, label) => label === colouring.names.length - 1;

const makeUps = remembered(() => new Map());

/** A clade's labels, counted over all its cells, the commonest first. */
function makeUp(colouring, clade) {
  const known = makeUps(colouring);
  if (!known.has(clade)) {
    const counts = new Map();
    for (let row = colouring.start[clade]; row < colouring.start[endOf[clade]]; row++) {
      counts.set(colouring.label[row], (counts.get(colouring.label[row]) ?? 0) + colouring.count[row]);
    }
    known.set(clade, [...counts].map(([label, count]) => ({ label, count })).sort((a, b) => b.count - a.count || a.label - b.label));
  }
  return known.get(clade);
}

const countOf = (colouring, clade, sought) => makeUp(colouring, clade).find(({ label }) => label === sought)?.count ?? 0;

/** What a column says of a clade, to stand after its name and never in its place: the mean, or the
 * label of most of its cells, at that level or else at a broader one. */
function description(colouring, clade) {
  if (colouring.means) return Number.isNaN(colouring.means[clade]) ? "" : `mean ${roughly(colouring.means[clade])}`;
  if (!colouring.isColumn) return "";
  const before = colourings.slice(0, colourings.indexOf(colouring));
  const broader = colouring.kind === "level" ? before.filter(({ kind }) => kind === "level") : [];
  for (const level of [colouring, ...broader.reverse()]) {
    const [first] = makeUp(level, clade);
    if (first && !isMissing(level, first.label) && 2 * first.count > clades.cells[clade]) {
      return `${percent(first.count, clades.cells[clade])} ${level.names[first.label]}`;
    }
  }
  return "";
}

function markerRows(clade, against) {
  const run = 2 * clade + (against === "sister");
  return markers ? range(markers.start[run], markers.start[run + 1]) : [];
}
