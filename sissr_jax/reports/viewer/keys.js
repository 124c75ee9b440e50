// Keyboard control of the picture. The other controls are native elements.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// A new point starts on the chosen pick, or else in the middle of the visible area.
function addPoint() {
  const box = chosenPick()?.box;
  const cell = box ? { x: box.left, y: box.top } : nearestCell(state.view);
  addPick(cellBox(cell));
  bringIntoSight(cell.x, cell.y);
}

function chooseNext() {
  const next = (state.picks.indexOf(chosenPick()) + 1) % state.picks.length;
  if (state.picks.length) choosePick(state.picks[next]);
}

function pressArrow(dx, dy, isSizing) {
  const pick = chosenPick();
  if (!pick) return state.view.zoom > 1 ? panBy(-40 * dx, -40 * dy) : addPoint();
  if (isSizing) {
    const right = clamp(pick.box.right + dx, pick.box.left, width - 1);
    const bottom = clamp(pick.box.bottom + dy, pick.box.top, height - 1);
    changePick(pick.number, { box: { ...pick.box, right, bottom } });
    bringIntoSight(right, bottom);
  } else {
    const box = shifted(pick.box, dx, dy);
    changePick(pick.number, { box });
    bringIntoSight(dx > 0 ? box.right : box.left, dy > 0 ? box.bottom : box.top);
  }
}

const KEYS = {
  Enter: addPoint,
  " ": addPoint,
  n: chooseNext,
  N: chooseNext,
  Escape: () => update({ chosen: null }),
  Delete: () => removePick(state.chosen),
  Backspace: () => removePick(state.chosen),
  "+": () => zoomAtPick(ZOOM_STEP),
  "=": () => zoomAtPick(ZOOM_STEP),
  "-": () => zoomAtPick(1 / ZOOM_STEP),
  0: () => zoomAtPick(0),
};

$("stage").onkeydown = (event) => {
  const hasControl = event.ctrlKey || event.metaKey;
  const isOurs = event.key in ARROWS || (event.key in KEYS && !hasControl);
  if (!isOurs || event.altKey) return;
  event.preventDefault();
  pointed = null;
  if (event.key in ARROWS) {
    const [dx, dy] = ARROWS[event.key].map((unit) => (hasControl ? 10 * unit : unit));
    pressArrow(dx, dy, event.shiftKey);
  } else {
    KEYS[event.key]();
  }
  const pick = chosenPick();
  $("spoken").textContent = pick
    ? `Pick ${pick.number}: ${describeBox(pick.box).join(", ")}`
    : "No pick is chosen.";
};
