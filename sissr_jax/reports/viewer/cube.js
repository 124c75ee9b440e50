// The cube and what is measured on it. A cell is one stored point: a square of `step` pixels.
// A box is { left, top, right, bottom } in cells, with both ends included.

const facts = JSON.parse($("facts").textContent);
const { size, step, bands } = facts;
const width = Math.ceil(size.width / step);
const height = Math.ceil(size.height / step);
const [cube, reference, errorSums, lowBound, highBound] =
  ["cube", "reference", "error", "low", "high"].map(decode);

// The stored bands, by rising wavelength. A band's rank is its place in this list.
const order = bands.map((_, band) => band).sort((a, b) => bands[a] - bands[b]);
const centres = order.map((band) => bands[band]);

function decode(name) {
  const element = $(`${name}-values`);
  if (!element) return null;
  const text = atob(element.textContent);
  element.remove();
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

const cellBox = ({ x, y }) => ({ left: x, top: y, right: x, bottom: y });
const bandName = (rank) =>
  facts.hasWavelengths ? `${short(centres[rank], 5)} nm` : `band ${centres[rank]}`;

// The position of a box, in the pixels of the file.
function placeName({ left, top, right, bottom }) {
  function span(firstCell, lastCell, limit) {
    const first = firstCell * step;
    const last = Math.min((lastCell + 1) * step, limit) - 1;
    return first === last ? first : `${first}-${last}`;
  }
  return `x ${span(left, right, size.width)} y ${span(top, bottom, size.height)}`;
}

// The mean of each channel over a box, without NaN. Cells at the edge may hold fewer pixels.
function boxMean(values, { left, top, right, bottom }) {
  const channels = values.length / (width * height);
  const totals = new Float64Array(channels);
  const areas = new Float64Array(channels);
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const area = Math.min(step, size.height - y * step) * Math.min(step, size.width - x * step);
      const start = (y * width + x) * channels;
      for (let channel = 0; channel < channels; channel++) {
        const value = values[start + channel];
        if (Number.isNaN(value)) continue;
        totals[channel] += area * value;
        areas[channel] += area;
      }
    }
  }
  return totals.map((total, channel) => total / areas[channel]);
}

function meanSpectrum(values, box) {
  const means = boxMean(values, box);
  return order.map((band) => means[band]);
}

// The statistics of a box. Boxes are immutable, so each is measured once.
const measured = new WeakMap();
function measure(box) {
  if (!measured.has(box)) {
    measured.set(box, {
      spectrum: meanSpectrum(cube, box),
      reference: reference && meanSpectrum(reference, box),
      errorSums: errorSums && boxMean(errorSums, box),
      low: lowBound && meanSpectrum(lowBound, box),
      high: highBound && meanSpectrum(highBound, box),
    });
  }
  return measured.get(box);
}

// The range that a scale should cover: it holds 0, and leaves out a share of outliers at each end.
function usualRange(values, outliers) {
  const length = Math.min(values.length, 50_000);
  // Golden-ratio steps cannot alias with the number of bands, as a fixed stride can.
  const spread = (i) => Math.floor(((i * 0.6180339887498949) % 1) * values.length);
  const indexOf = length < values.length ? spread : (i) => i;
  const sample = Float32Array.from({ length }, (_, i) => values[indexOf(i)]);
  const sorted = sample.filter((value) => Number.isFinite(value) && value !== 0).sort();
  const skipped = Math.floor(outliers * sorted.length);
  const low = Math.min(sorted[skipped] ?? 0, 0);
  const high = Math.max(sorted.at(-1 - skipped) ?? 0, 0);
  return low < high ? { low, high } : { low: 0, high: 1 };
}
