// The plot of the spectra. It is drawn in screen pixels, so its text is legible at any width.

const MARGIN = { left: 66, right: 30, top: 22, bottom: 44 };
let axes = null; // Those of the last drawing.

function valueLimits() {
  const curves = state.picks.flatMap(({ box }) => {
    const { spectrum, low, high } = measure(box);
    return [spectrum, comparedReference(box), low, high].filter(Boolean);
  });
  const values = curves.flat().filter(Number.isFinite);
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0);
  return low < high ? { low: 1.05 * low, high: 1.05 * high } : valueRange;
}

function makeAxes() {
  const { width: plotWidth, height: plotHeight } = $("plot").getBoundingClientRect();
  const [left, top] = [MARGIN.left, MARGIN.top];
  const right = Math.max(plotWidth - MARGIN.right, left + 1);
  const bottom = Math.max(plotHeight - MARGIN.bottom, top + 1);
  const slack = centres[0] === centres.at(-1) ? 1 : 0;
  const [first, last] = [centres[0] - slack, centres.at(-1) + slack];
  const { low, high } = valueLimits();
  const x = (centre) => left + ((right - left) * (centre - first)) / (last - first);
  const y = (value) => bottom - ((bottom - top) * (value - low)) / (high - low);
  return { left, right, top, bottom, first, last, low, high, x, y };
}

function drawAxes(plot) {
  const { left, right, top, bottom, x, y } = axes;
  for (const tick of ticks(axes.low, axes.high, 7)) {
    add(plot, "line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) });
    add(plot, "text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, short(tick));
  }
  for (const tick of ticks(axes.first, axes.last, Math.max((right - left) / 55, 3))) {
    if (!facts.hasWavelengths && !Number.isInteger(tick)) continue;
    add(plot, "line", { class: "grid", x1: x(tick), x2: x(tick), y1: bottom, y2: bottom + 5 });
    add(plot, "text", { x: x(tick), y: bottom + 19, "text-anchor": "middle" }, short(tick, 6));
  }
  const title = { class: "title", "text-anchor": "middle" };
  const across = facts.hasWavelengths ? "Wavelength (nm)" : "Band (number)";
  add(plot, "text", { ...title, x: (left + right) / 2, y: bottom + 39 }, across);
  const upright = `translate(12 ${(top + bottom) / 2}) rotate(-90)`;
  add(plot, "text", { ...title, transform: upright }, facts.valueTitle);

  const at = x(centres[state.rank]);
  add(plot, "line", { class: "band", x1: at, x2: at, y1: top - 4, y2: bottom });
  add(plot, "text", { x: at, y: top - 9, "text-anchor": "middle" }, bandName(state.rank));
}

// The unbroken stretches of ranks at which all the spectra have a value.
function stretches(...spectra) {
  const found = [[]];
  centres.forEach((_, rank) => {
    if (spectra.every((spectrum) => Number.isFinite(spectrum[rank]))) found.at(-1).push(rank);
    else found.push([]);
  });
  return found.filter((ranks) => ranks.length);
}

function points(spectrum, ranks) {
  return ranks.map((rank) => `${axes.x(centres[rank])} ${axes.y(spectrum[rank])}`).join("L");
}

// The closing "h0" makes a dot of a value that stands alone.
function linePath(spectrum) {
  return stretches(spectrum).map((ranks) => `M${points(spectrum, ranks)}h0`).join("");
}

function areaPath(low, high) {
  const outline = (ranks) => `M${points(low, ranks)}L${points(high, [...ranks].reverse())}z`;
  return stretches(low, high).map(outline).join("");
}

function drawPick(plot, pick) {
  const { spectrum, low, high } = measure(pick.box);
  const reference = comparedReference(pick.box);
  const colour = colourOf(pick);
  if (low) add(plot, "path", { class: "interval", d: areaPath(low, high), fill: colour });
  if (reference) add(plot, "path", { class: "reference", d: linePath(reference), stroke: colour });
  const kind = pick.number === state.chosen ? "spectrum chosen" : "spectrum";
  add(plot, "path", { class: kind, d: linePath(spectrum), stroke: colour });

  // Each pick has its markers at other bands, so that equal spectra still show both.
  const known = stretches(spectrum).flat();
  const spacing = Math.ceil(known.length / 5);
  const offset = Math.floor(((pick.number * 0.382) % 1) * spacing);
  for (const rank of known.filter((_, i) => i % spacing === offset)) {
    addMarker(plot, pick, axes.x(centres[rank]), axes.y(spectrum[rank]));
  }
}

// Puts each pick's number at the end of its line, moved as far as it takes to be read.
function drawNumbers(plot) {
  const LINE = 13;
  const labels = state.picks
    .map(({ number, box }) => ({ number, y: axes.y(measure(box).spectrum.findLast(Number.isFinite)) }))
    .filter(({ y }) => Number.isFinite(y))
    .sort((a, b) => a.y - b.y);
  let above = -Infinity;
  labels.forEach(({ number, y }, i) => {
    const lowest = axes.bottom - LINE * (labels.length - 1 - i);
    above = Math.min(Math.max(y, above + LINE), lowest);
    add(plot, "text", { class: "number", x: axes.right + 8, y: above + 4 }, number);
  });
}

// The spectrum under the pointer. It does not rescale the axes, which would keep jumping.
function drawPreview() {
  const path = pointed ? linePath(meanSpectrum(cube, cellBox(pointed))) : "";
  $("plot").querySelector(".preview").setAttribute("d", path);
}

function drawPlot() {
  const plot = $("plot");
  axes = makeAxes();
  plot.replaceChildren();
  drawAxes(plot);
  add(plot, "path", { class: "preview" });
  for (const pick of state.picks) drawPick(plot, pick);
  drawNumbers(plot);
  drawPreview();
}

function showBandAt(event) {
  const { x } = positionIn($("plot"), event);
  const distances = centres.map((centre) => Math.abs(axes.x(centre) - x));
  update({ mode: "band", rank: distances.indexOf(Math.min(...distances)) });
}

$("plot").onclick = showBandAt;
$("plot").onpointermove = (event) => {
  const isDragged = event.buttons === 1 && Math.abs(event.movementX) > Math.abs(event.movementY);
  if (isDragged) showBandAt(event);
};
// The plot is redrawn while it is pressed, so the press is tied to the part that stays.
$("plot").onpointerdown = (event) => $("plot").setPointerCapture(event.pointerId);
