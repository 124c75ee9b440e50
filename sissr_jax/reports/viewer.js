const $ = (id) => document.getElementById(id);
const { size, step, bands, unit, lights, light } = JSON.parse($("data").textContent);
const [height, width] = size.map((side) => Math.ceil(side / step));
const [cube, reference, error] = ["cube", "reference", "error"].map(floats);
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const order = bands.map((_, i) => i).sort((a, b) => bands[a] - bands[b]);
const short = (value) => String(Number(value.toPrecision(4)));
let picks = [];
let anchor = null;

function floats(id) {
  if (!$(id)) return null;
  const text = atob($(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

function percentile(values, share) {
  const stride = 2 * Math.floor(values.length / 1e5) + 1;
  const sample = values.filter((value, i) => i % stride === 0 && value > 0).sort();
  return sample[Math.floor(share * (sample.length - 1))] || 1;
}

// The picture

function linearRgb(weights) {
  const rgb = new Float32Array(3 * width * height);
  const seen = order.filter((band) => weights[band].some(Boolean));
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (const band of seen) {
      const value = cube[pixel * bands.length + band];
      for (let c = 0; c < 3; c++) rgb[3 * pixel + c] += value * weights[band][c];
    }
  }
  return rgb;
}

const curve = (x) => (x > 0.0031308 ? 1.055 * x ** (1 / 2.4) - 0.055 : 12.92 * x);
const unity = (top) => (top > 0.5 && top < 1.5 ? 1 : top); // A reflectance keeps its own white.
const white = unity(percentile(linearRgb(lights[light][1]), 0.995));
const bandWhite = unity(percentile(cube, 0.995));

const views = {
  colour() {
    const rgb = linearRgb(lights[$("light").value][1]);
    const caption = `sRGB with white at ${short(white)}, not adapted to the light.`;
    return [(pixel, c) => curve(rgb[3 * pixel + c] / white), caption];
  },
  band() {
    const band = order[$("band").value];
    const caption = `From black at 0 to white at ${short(bandWhite)}, with the sRGB curve.`;
    return [(pixel) => curve(cube[pixel * bands.length + band] / bandWhite), caption];
  },
  error() {
    const top = percentile(error, 0.98);
    const caption = `MRAE, from black at 0 through red and yellow to white at ${short(top)}%.`;
    return [(pixel, c) => (3 * error[pixel]) / top - c, caption];
  },
};

function drawPicture() {
  const [shade, caption] = views[$("mode").value]();
  const image = new ImageData(width, height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let c = 0; c < 3; c++) image.data[4 * pixel + c] = 255 * shade(pixel, c);
    image.data[4 * pixel + 3] = Number.isNaN(shade(pixel, 0)) ? 40 : 255;
  }
  $("picture").getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  $("scale").textContent = caption;
  const band = bands[order[$("band").value]];
  $("band-name").textContent = unit === "nm" ? `${short(band)} nm` : band;
}

// The spectra

function meanSpectrum(values, { left, top, right, bottom }) {
  const sums = bands.map(() => [0, 0]);
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) {
      const area = Math.min(step, size[0] - y * step) * Math.min(step, size[1] - x * step);
      sums.forEach((sum, band) => {
        const value = values[(y * width + x) * bands.length + band];
        if (Number.isNaN(value)) return;
        sum[0] += area * value;
        sum[1] += area;
      });
    }
  }
  return sums.map(([total, area]) => total / area);
}

function pick(from, to, colour) {
  const [left, right] = [from.x, to.x].sort((a, b) => a - b);
  const [top, bottom] = [from.y, to.y].sort((a, b) => a - b);
  const box = { left, top, right, bottom };
  const span = (low, high, limit) =>
    [...new Set([low * step, Math.min((high + 1) * step, limit) - 1])].join("-");
  return {
    ...box,
    colour,
    name: `x ${span(left, right, size[1])} y ${span(top, bottom, size[0])}`,
    spectra: [cube, reference].filter(Boolean).map((values) => meanSpectrum(values, box)),
  };
}

function shape(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const gap = [1, 2, 5, 10].find((n) => (high - low) / (n * power) <= 7) * power;
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) => (first + i) * gap);
}

function drawPlot() {
  const plot = $("plot");
  const values = picks.flatMap(({ spectra }) => spectra.flat()).filter(Number.isFinite);
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = 1.05 * values.reduce((a, b) => Math.max(a, b), 0) || 1;
  const first = bands[order[0]];
  const last = Math.max(bands[order.at(-1)], first + 1);
  const x = (band) => 60 + (520 * (band - first)) / (last - first);
  const y = (value) => 355 - (340 * (value - low)) / (high - low);

  plot.replaceChildren();
  for (const tick of ticks(low, high)) {
    shape(plot, "line", { x1: 60, x2: 580, y1: y(tick), y2: y(tick), stroke: "#ddd" });
    shape(plot, "text", { x: 54, y: y(tick) + 4, "text-anchor": "end" }, short(tick));
  }
  for (const tick of ticks(first, last)) {
    shape(plot, "text", { x: x(tick), y: 374, "text-anchor": "middle" }, short(tick));
  }
  const axis = unit === "nm" ? "wavelength (nm)" : "band";
  shape(plot, "text", { x: 320, y: 394, "text-anchor": "middle" }, axis);
  if ($("mode").value === "band") {
    const at = x(bands[order[$("band").value]]);
    shape(plot, "line", { x1: at, x2: at, y1: 15, y2: 355, stroke: "#888" });
  }
  for (const { spectra, colour } of picks) {
    spectra.forEach((spectrum, dashed) => {
      const known = (i) => Number.isFinite(spectrum[order[i]]);
      const moves = order.map((band, i) =>
        known(i) ? `${known(i - 1) ? "L" : "M"}${x(bands[band])} ${y(spectrum[band])}h0` : "",
      );
      const style = { stroke: colour, "stroke-linecap": "round", "stroke-dasharray": dashed * 6 };
      shape(plot, "path", { d: moves.join(""), ...style });
    });
  }
}

function drawPicks() {
  $("marks").replaceChildren();
  $("legend").replaceChildren();
  for (const entry of picks) {
    const margin = Math.max(width, height) / 150;
    const box = {
      x: entry.left - margin,
      y: entry.top - margin,
      width: entry.right - entry.left + 1 + 2 * margin,
      height: entry.bottom - entry.top + 1 + 2 * margin,
    };
    shape($("marks"), "rect", { ...box, stroke: "white", "stroke-width": 4 });
    shape($("marks"), "rect", { ...box, stroke: entry.colour, "stroke-width": 2 });
    const item = shape($("legend"), "li", { style: `border-color: ${entry.colour}` }, entry.name);
    shape(item, "button", { "aria-label": `Remove ${entry.name}` }, "×").onclick = () => {
      picks = picks.filter((other) => other !== entry);
      drawPicks();
    };
  }
  $("save").disabled = $("clear").disabled = !picks.length;
  drawPlot();
}

function saveCsv() {
  const names = picks.flatMap(({ name, spectra }) =>
    [name, `${name} reference`].slice(0, spectra.length),
  );
  const spectra = picks.flatMap((entry) => entry.spectra);
  const cell = (value) => (Number.isNaN(value) ? "" : value.toPrecision(7));
  const rows = order.map((band) => [bands[band], ...spectra.map((values) => cell(values[band]))]);
  const text = [[unit === "nm" ? "wavelength_nm" : "band", ...names], ...rows].join("\n") + "\n";
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = "spectra.csv";
  link.click();
}

// The controls

function inside(x, y) {
  const clamp = (value, limit) => Math.min(Math.max(Math.floor(value), 0), limit - 1);
  return { x: clamp(x, width), y: clamp(y, height) };
}

function pointAt(event) {
  const frame = $("picture").getBoundingClientRect();
  const x = ((event.clientX - frame.left) / frame.width) * width;
  return inside(x, ((event.clientY - frame.top) / frame.height) * height);
}

function addPick(point) {
  const free = COLOURS.find((colour) => picks.every((entry) => entry.colour !== colour));
  picks.push(pick(point, point, free ?? COLOURS[picks.length % COLOURS.length]));
  drawPicks();
}

function movePick(from, to) {
  picks.push(pick(from, to, picks.pop().colour));
  drawPicks();
}

function show(mode) {
  $("mode").value = mode;
  drawPicture();
  drawPlot();
}

$("picture").onpointerdown = (event) => {
  if (event.button !== 0) return;
  $("picture").setPointerCapture(event.pointerId);
  addPick((anchor = pointAt(event)));
};
$("picture").onpointermove = (event) => anchor && movePick(anchor, pointAt(event));
$("picture").onpointerup = $("picture").onpointercancel = () => (anchor = null);
$("picture").onkeydown = (event) => {
  const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  if (!(event.key in move)) return;
  event.preventDefault();
  if (!picks.length) return addPick(inside(width / 2, height / 2));
  const [dx, dy] = move[event.key];
  const point = inside(picks.at(-1).left + dx, picks.at(-1).top + dy);
  movePick(point, point);
};
$("mode").onchange = () => show($("mode").value);
$("light").onchange = () => show("colour");
$("band").oninput = () => show("band");
$("save").onclick = saveCsv;
$("clear").onclick = () => {
  picks = [];
  drawPicks();
};

Object.assign($("picture"), { width, height });
$("marks").setAttribute("viewBox", `0 0 ${width} ${height}`);
$("light").append(...lights.map(([name], i) => new Option(name, i, false, i === light)));
$("band").value = Math.floor(bands.length / 2);
show("colour");
drawPicks();
