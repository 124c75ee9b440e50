// The picked points and regions: their looks, their marks on the picture, and their list.

const COLOURS = ["#1f7fd1", "#e0620d", "#12996b", "#d1519d", "#b08a00", "#8a63e0", "#15a0b5", "#d93644"];
const MARKERS = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", // Circle
  "M-3.5-3.5h7v7h-7z", // Square
  "M0-5 5 4H-5z", // Triangle
  "M0-5.5 5 0 0 5.5-5 0z", // Diamond
  "M0 5 5-4H-5z", // Triangle, point down
  "M-1.5-5h3v3.5H5v3H1.5V5h-3V1.5H-5v-3h3.5z", // Plus
  "M-4.5-4.5h9l-9 9h9z", // Hourglass
  "M0-6 1.6-2 6-2 2.5 1 3.7 5.3 0 2.8-3.7 5.3-2.5 1-6-2-1.6-2z", // Star
];

// After the listed colours, hues are a golden angle apart, so that none repeats.
const colourOf = ({ number }) => COLOURS[number - 1] ?? `hsl(${(number * 137.508) % 360} 45% 48%)`;
const nameOf = (pick) => pick.name.trim() || placeName(pick.box);
const chosenPick = () => state.picks.find((pick) => pick.number === state.chosen);

function addMarker(parent, pick, x, y) {
  const d = MARKERS[(pick.number - 1) % MARKERS.length];
  add(parent, "path", { class: "marker", d, fill: colourOf(pick), transform: `translate(${x} ${y})` });
}

function addPick(box) {
  let number = 1;
  while (state.picks.some((pick) => pick.number === number)) number++;
  update({ picks: [...state.picks, { number, name: "", box }], chosen: number });
}

function changePick(number, changes) {
  const picks = state.picks.map((pick) => (pick.number === number ? { ...pick, ...changes } : pick));
  update({ picks });
}

function removePick(number) {
  const picks = state.picks.filter((pick) => pick.number !== number);
  const chosen = state.chosen === number ? (picks.at(-1)?.number ?? null) : state.chosen;
  update({ picks, chosen });
}

function choosePick({ number, box }) {
  update({ chosen: number });
  bringIntoSight(box.left, box.top);
}

// Moves a box without resizing it, as far as the picture's edges allow.
function shifted({ left, top, right, bottom }, dx, dy) {
  const x = clamp(dx, -left, width - 1 - right);
  const y = clamp(dy, -top, height - 1 - bottom);
  return { left: left + x, top: top + y, right: right + x, bottom: bottom + y };
}

function drawMarks() {
  $("marks").replaceChildren();
  for (const pick of state.picks) {
    const from = toStage(pick.box.left, pick.box.top);
    const to = toStage(pick.box.right + 1, pick.box.bottom + 1);
    const margin = Math.max((9 - Math.max(to.x - from.x, to.y - from.y)) / 2, 0);
    const [x, y] = [from.x - margin, from.y - margin];
    const outline = { x, y, width: to.x + margin - x, height: to.y + margin - y };
    const weight = pick.number === state.chosen ? 3 : 1.5;
    add($("marks"), "rect", { ...outline, stroke: "white", "stroke-width": weight + 2 });
    add($("marks"), "rect", { ...outline, stroke: colourOf(pick), "stroke-width": weight });

    // The number sits off the top left corner, or on the other side where the stage ends.
    const beside = (start, length) => (start >= 20 ? start - 9 : start + Math.min(length, 12) + 9);
    const transform = `translate(${beside(x, outline.width)} ${beside(y, outline.height)})`;
    const badge = add($("marks"), "g", { class: "badge", "data-number": pick.number, transform });
    const disc = { r: 9.5, fill: "#1c1e22", stroke: colourOf(pick), "stroke-width": 2.5 };
    add(badge, "circle", disc);
    add(badge, "text", { y: 4 }, pick.number);
  }
}

// Rows are kept from one drawing to the next, so that the focus and the caret stay where they are.
const rows = new Map();

function makeRow(pick) {
  const { number } = pick;
  const row = $("pick-row").content.firstElementChild.cloneNode(true);
  const swatch = row.querySelector("svg");
  add(swatch, "path", { d: "M0 7h30", stroke: colourOf(pick), "stroke-width": 2 });
  addMarker(swatch, pick, 15, 7);
  row.querySelector("b").textContent = number;
  row.querySelector(".choose").onclick = () => {
    choosePick(state.picks.find((other) => other.number === number));
    $("stage").focus();
  };
  const name = row.querySelector(".name");
  name.ariaLabel = `Name of pick ${number}`;
  name.placeholder = "Name";
  name.oninput = () => changePick(number, { name: name.value });
  row.querySelector(".remove").onclick = () => {
    const neighbour = row.nextElementSibling ?? row.previousElementSibling;
    (neighbour?.querySelector(".remove") ?? $("stage")).focus({ preventScroll: true });
    removePick(number);
  };
  return $("picks").appendChild(row);
}

function drawList() {
  for (const [number, row] of rows) {
    if (state.picks.some((pick) => pick.number === number)) continue;
    row.remove();
    rows.delete(number);
  }
  for (const pick of state.picks) {
    if (!rows.has(pick.number)) rows.set(pick.number, makeRow(pick));
    const row = rows.get(pick.number);
    row.classList.toggle("chosen", pick.number === state.chosen);
    row.querySelector(".choose").ariaLabel = `Choose pick ${pick.number}, ${nameOf(pick)}`;
    row.querySelector(".remove").ariaLabel = `Remove pick ${pick.number}, ${nameOf(pick)}`;
    const name = row.querySelector(".name");
    if (name.value !== pick.name) name.value = pick.name;
    const numbers = row.querySelector(".numbers");
    numbers.replaceChildren();
    for (const part of describeBox(pick.box)) add(numbers, "span", {}, part);
  }
}
