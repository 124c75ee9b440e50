// The errors against the reference, as stored or with the scales matched. Each cell of `errorSums`
// holds the sum of MRAE's terms in both forms, and then their number.

const wholeBox = { left: 0, top: 0, right: width - 1, bottom: height - 1 };

function errorName(box, isMatched = state.isMatched) {
  const sums = measure(box).errorSums;
  const error = sums[Number(isMatched)] / sums[2];
  return `MRAE ${Number.isFinite(error) ? `${short(Number(error.toFixed(4)), 3)}%` : "undefined"}`;
}

// The error of each cell, the largest of them, and where the colour scale ends. It ends at 1% or
// more, so that rounding errors do not fill the map.
function makeErrorMap(channel) {
  const errorOf = (_, cell) => errorSums[3 * cell + channel] / errorSums[3 * cell + 2];
  const values = Float32Array.from({ length: width * height }, errorOf);
  const largest = values.reduce((most, error) => (error > most ? error : most), 0);
  return { values, largest, top: Math.max(usualRange(values, 0.02).high, 1) };
}

const errorMaps = [];
const errorMap = () => (errorMaps[Number(state.isMatched)] ??= makeErrorMap(Number(state.isMatched)));

// The reference's spectrum as it is compared and plotted.
function comparedReference(box) {
  const factor = state.isMatched ? facts.scale.ratio : 1;
  return measure(box).reference?.map((value) => factor * value);
}

function drawComparison() {
  const ratio = short(facts.scale.ratio, 3);
  const other = errorName(wholeBox, !state.isMatched);
  const treatment = state.isMatched
    ? `This is treated as a difference in units, so the reference is multiplied by ${ratio}. The values as stored give ${other}.`
    : `This difference in scale is counted as error. Matching the scales gives ${other}.`;
  $("match").checked = state.isMatched;
  $("whole-error").textContent = errorName(wholeBox);
  $("scale-note").textContent = `The cube's values are ${ratio} times the reference's on average. ${treatment}`;
  $("reference-key").textContent = `Dashed: the reference${state.isMatched ? ` × ${ratio}` : ""}.`;
}
