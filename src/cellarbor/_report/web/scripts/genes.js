// Each gene's mean and share in every clade. The values are unpacked when the first is asked for.

const LEAST_RANGE = 0.02;

const asMean = (value) => (value ? value.toFixed(Math.abs(value) < 0.1 ? 3 : 2) : "0");
const geneNumbers = new Map((genes?.names ?? []).map((name, gene) => [name, gene]).reverse());
let geneBytes;

function unpackGenes() {
  const stream = () => new Blob([bytesOf(byId("gene-values").textContent)]).stream();
  geneBytes ??= new Response(stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  return geneBytes;
}

/** As typed, or else in another letter case. */
function geneNamed(text) {
  const lower = text.toLowerCase();
  return geneNumbers.get(text) ?? geneNumbers.get(genes?.names.find((name) => name.toLowerCase() === lower));
}

/** A name may hold a space, so spaces part a list only where it has no commas or lines. */
function genesListed(text) {
  const parts = text.split(/[,;\n\t]/).map((part) => part.trim()).filter(Boolean);
  return [...new Set(parts.flatMap((part) => (geneNamed(part) === undefined ? part.split(/\s+/) : [part])))];
}

/** By clade. A mean is NaN where the clade has no cells. */
async function expressionOf(gene) {
  const n = genes.home.length;
  const bytes = new Uint8Array(await unpackGenes(), 2 * n * gene, 2 * n);
  const [sums, seen, sizes] = [0, 1, 2].map(() => new Float64Array(endOf[ROOT]));
  genes.home.forEach((clade, group) => {
    sums[clade] += genes.size[group] * (genes.low[gene] + genes.step[gene] * bytes[group]);
    seen[clade] += (genes.size[group] * bytes[n + group]) / genes.steps;
    sizes[clade] += genes.size[group];
  });
  for (let clade = endOf[ROOT] - 1; clade > ROOT; clade--) {
    for (const totals of [sums, seen, sizes]) totals[clades.parent[clade]] += totals[clade];
  }
  const [mean, share] = [sums, seen].map((totals) => totals.map((total, c) => (genes.isLost[c] ? NaN : total / sizes[c])));
  const high = mean.reduce((most, own) => (own > most ? own : most), LEAST_RANGE);
  return { gene, name: genes.names[gene], mean, share, low: genes.low[gene], high };
}

function shade(value, { low, high }) {
  if (Number.isNaN(value)) return "#ffffff";
  const place = Math.min(Math.max((value - low) / (high - low), 0), 0.9999) * (genes.colours.length - 1);
  const [from, to] = genes.colours.slice(place, place + 2);
  const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
  return `rgb(${[1, 3, 5].map((at) => Math.round(channel(from, at) + (place % 1) * (channel(to, at) - channel(from, at))))})`;
}

const FULL_DOT = 9;
const dotRadius = (share) => FULL_DOT * Math.sqrt(genes.hasShares ? share : 1);

const geneDot = ({ mean, share }, clade, scale, cx, cy) =>
  !Number.isNaN(mean[clade]) &&
  svg("circle", { cx, cy, r: dotRadius(share[clade]), fill: shade(mean[clade], scale), stroke: FAINT, "stroke-width": 0.5 });

function expressionInWords({ mean, share }, clade) {
  if (Number.isNaN(mean[clade])) return "not known";
  return `mean ${asMean(mean[clade])}${genes.hasShares ? `, in ${percent(share[clade], 1)}` : ""}`;
}

/** The colours of the mean and, for dots, the sizes of the share. */
function geneKey(title, scale, hasDots) {
  const steps = range(0, 40).map((step) =>
    svg("rect", { x: 10 + 3 * step, y: 22, width: 3.5, height: 12, fill: shade(scale.low + (step / 39) * (scale.high - scale.low), scale) }),
  );
  const shares = hasDots && genes.hasShares ? [0.1, 0.5, 1] : [];
  const dots = shares.flatMap((share, at) => [
    svg("circle", { cx: 160 + 36 * at, cy: 28, r: dotRadius(share), fill: FAINT }),
    svg("text", { x: 160 + 36 * at, y: 49, "text-anchor": "middle" }, percent(share, 1)),
  ]);
  return svg(
    "svg",
    { width: Math.max(shares.length ? 370 : 140, 20 + 1.15 * textWidth(title, 12)), height: 54, "font-size": 12, fill: INK },
    svg("text", { x: 10, y: 14 }, title),
    steps,
    svg("text", { x: 10, y: 49 }, asMean(scale.low)),
    svg("text", { x: 130, y: 49, "text-anchor": "end" }, asMean(scale.high)),
    dots,
    shares.length > 0 && svg("text", { x: 256, y: 49 }, "of cells have it"),
  );
}
