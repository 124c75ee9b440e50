// The picture in each mode, its colour bar, and the value under the pointer.

const HEAT = [[0, 0, 10], [85, 20, 110], [190, 55, 85], [248, 145, 20], [252, 252, 175]];
const OVER_THE_SCALE = [0, 225, 255];
const cells = width * height;

const encodeSrgb = (x) => 255 * (x > 0.0031308 ? 1.055 * x ** (1 / 2.4) - 0.055 : 12.92 * x);

// A value that exceeds the scale only by rounding does not count as clipped.
const isOver = (share) => share > 1.001;

function heat(share, channel) {
  if (isOver(share)) return OVER_THE_SCALE[channel];
  const position = clamp(share, 0, 1) * (HEAT.length - 1);
  const below = Math.min(Math.floor(position), HEAT.length - 2);
  const [from, to] = [HEAT[below][channel], HEAT[below + 1][channel]];
  return from + (position - below) * (to - from);
}

// Interpolates NaN linearly and repeats the end values. This affects only the displayed colour.
function bridgeGaps(spectrum) {
  let last = -1;
  for (let rank = 0; rank < spectrum.length; rank++) {
    if (Number.isNaN(spectrum[rank])) continue;
    for (let gap = last + 1; gap < rank; gap++) {
      const share = (centres[gap] - centres[last]) / (centres[rank] - centres[last]) || 0;
      const from = spectrum[last < 0 ? rank : last];
      spectrum[gap] = from + share * (spectrum[rank] - from);
    }
    last = rank;
  }
  if (last >= 0) spectrum.fill(spectrum[last], last + 1);
}

function relight(light) {
  const weights = Float64Array.from(order.flatMap((band) => facts.lights[light].weights[band]));
  const rgb = new Float32Array(3 * cells);
  const spectrum = new Float32Array(bands.length);
  for (let cell = 0; cell < cells; cell++) {
    const start = cell * bands.length;
    for (let rank = 0; rank < spectrum.length; rank++) spectrum[rank] = cube[start + order[rank]];
    bridgeGaps(spectrum);
    for (let channel = 0; channel < 3; channel++) {
      let sum = 0;
      for (let rank = 0; rank < spectrum.length; rank++) {
        sum += spectrum[rank] * weights[3 * rank + channel];
      }
      rgb[3 * cell + channel] = sum;
    }
  }
  return rgb;
}

let lit = { light: facts.firstLight, rgb: relight(facts.firstLight) };
function linearRgb() {
  if (lit.light !== state.light) lit = { light: state.light, rgb: relight(state.light) };
  return lit.rgb;
}

// A reflectance has its white at 1, unless most of its values are too large for that, as with
// percent. Any other cube is scaled to its brightest parts.
const hasUnitWhite = facts.isReflectance && usualRange(cube, 0.5).high < 3;
const whiteFor = (high) => (hasUnitWhite || (high > 0.5 && high < 1.5) ? 1 : high || 1);
const colourWhite = whiteFor(usualRange(lit.rgb, 0.005).high);
const valueRange = hasUnitWhite ? { low: 0, high: 1 } : usualRange(cube, 0.005);
valueRange.high = whiteFor(valueRange.high);

// A mode gives a cell's value in each channel, the range of the scale, its colours and a caption.
const MODES = {
  colour() {
    const rgb = linearRgb();
    const white = colourWhite / gain();
    const kind = facts.isTrueColour
      ? "sRGB, without chromatic adaptation."
      : "False colour: the last, middle and first third of the bands as red, green and blue.";
    // A colour that is too bright is dimmed whole, since clipping each channel would turn it white.
    const excess = (i) => Math.max(rgb[i], rgb[i + 1], rgb[i + 2], white) / white;
    return {
      valueOf: (cell, channel) => rgb[3 * cell + channel] / excess(3 * cell),
      range: { low: 0, high: colourWhite },
      shade: encodeSrgb,
      caption: `${kind} Full brightness is a value of ${short(white, 3)}.`,
    };
  },
  band: () => ({
    valueOf: (cell) => cube[cell * bands.length + order[state.rank]],
    range: valueRange,
    shade: encodeSrgb,
    caption: `${facts.valueTitle} at ${bandName(state.rank)}.`,
  }),
  error() {
    const { values, top } = errorMap();
    const matching = state.isMatched ? ", with the scales matched" : "";
    return {
      valueOf: (cell) => values[cell],
      range: { low: 0, high: top },
      shade: heat,
      unit: "%",
      caption: `Mean relative absolute error${matching}. Whole image: ${errorName(wholeBox)}.`,
    };
  },
};

// Fills a canvas. Where the share is NaN it stays clear. Returns whether that happened.
function paint(canvas, shareOf, shade) {
  const image = new ImageData(canvas.width, canvas.height);
  let hasGaps = false;
  for (let cell = 0; cell < canvas.width * canvas.height; cell++) {
    if (Number.isNaN(shareOf(cell, 0))) {
      hasGaps = true;
      continue;
    }
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * cell + channel] = shade(shareOf(cell, channel), channel);
    }
    image.data[4 * cell + 3] = 255;
  }
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return hasGaps;
}

// Adds to the caption how much of the picture is clipped, in which colour, and by how much.
function noteClipping({ valueOf, shade, unit = "" }, share, high) {
  let [count, largest] = [0, high];
  for (let cell = 0; cell < cells; cell++) {
    if (!isOver(share(valueOf(cell)))) continue;
    count++;
    largest = Math.max(largest, valueOf(cell));
  }
  if (!count) return;
  const colour = [0, 1, 2].map((channel) => shade(2, channel));
  const line = add($("caption"), "div", {});
  add(line, "span", { class: "swatch", style: `background: rgb(${colour})` });
  line.append(
    `Clipped: ${short((100 * count) / cells, 2)}% of the picture is above ` +
      `${short(high, 3)}${unit}, up to ${short(largest, 3)}${unit}.`,
  );
}

let painted = null;
function drawPicture() {
  const wanted = [state.mode, state.light, state.rank, gain(), state.isMatched].join();
  if (painted === wanted) return;
  painted = wanted;

  const mode = MODES[state.mode]();
  const { valueOf, range, shade, caption, unit = "" } = mode;
  const [low, high] = [range.low, range.high].map((end) => end / gain());
  const share = (value) => (value - low) / (high - low);
  const hasGaps = paint($("picture"), (cell, channel) => share(valueOf(cell, channel)), shade);
  $("caption").textContent = hasGaps ? `${caption} Chequered: no value.` : caption;
  if (state.mode !== "colour") noteClipping(mode, share, high);

  $("bar").hidden = state.mode === "colour";
  paint($("ramp"), (cell) => cell / 255, shade);
  $("bar-ticks").replaceChildren();
  for (const tick of ticks(low, high, 6)) {
    add($("bar-ticks"), "span", { style: `left: ${100 * share(tick)}%` }, short(tick) + unit);
  }
}

const valueName = (box) => `${short(measure(box).spectrum[state.rank])} at ${bandName(state.rank)}`;

function describeBox(box) {
  const parts = [placeName(box), valueName(box)];
  if (errorSums) parts.push(errorName(box));
  return parts;
}

function drawReadout() {
  const box = pointed ? cellBox(pointed) : chosenPick()?.box;
  $("readout").textContent = box ? describeBox(box).join(" · ") : "";
}
