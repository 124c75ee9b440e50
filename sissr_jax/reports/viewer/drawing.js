// Small helpers for drawing and for numbers. The scripts are joined, and share one scope.

const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function short(value, digits = 4) {
  if (!Number.isFinite(value)) return "no value";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size >= 1e6 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

// Appends an element of its parent's kind, HTML or SVG. The text is never read as markup.
function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Round numbers from low to high, with at most `most` gaps between them.
function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const gap = power * [1, 2, 5, 10, 20].find((n) => (high - low) / (n * power) <= most);
  const first = Math.ceil(low / gap - 1e-6);
  const length = Math.floor(high / gap + 1e-6) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * gap);
}

function positionIn(element, event) {
  const { left, top } = element.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}
