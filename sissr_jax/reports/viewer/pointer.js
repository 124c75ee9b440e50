// Mouse, pen and touch on the picture. A gesture is { move, end, cancel }, each part optional.

const stage = $("stage");
const pressed = new Map(); // The position of each pointer that is down.
let gesture = {};
let lastClick = null; // Its position and time.

const DOUBLE_CLICK_TIME = 500; // In milliseconds.

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

function boxBetween(a, b) {
  const [left, right] = [Math.min(a.x, b.x), Math.max(a.x, b.x)];
  const [top, bottom] = [Math.min(a.y, b.y), Math.max(a.y, b.y)];
  return { left, top, right, bottom };
}

// Adds a point, or chooses the one that is already there. A double click counts once.
function clickAt(position, slack) {
  const time = performance.now();
  const isSecond =
    lastClick && time - lastClick.time < DOUBLE_CLICK_TIME && distance(position, lastClick) <= 2 * slack;
  lastClick = { ...position, time };
  const cell = cellAt(position);
  if (!cell || (isSecond && state.picks.length)) return;
  const there = state.picks.find(({ box }) => placeName(box) === placeName(cellBox(cell)));
  if (there) update({ chosen: there.number });
  else addPick(cellBox(cell));
}

// A press becomes a drag only after `slack` screen pixels, to ignore small movements.
function picking(start, slack) {
  const anchor = nearestCell(fromStage(start));
  let number = null;
  return {
    move(position) {
      const box = boxBetween(anchor, nearestCell(fromStage(position)));
      if (number !== null) {
        changePick(number, { box });
      } else if (distance(start, position) > slack) {
        addPick(box);
        number = state.chosen;
      }
    },
    end() {
      if (number === null) clickAt(start, slack);
    },
    cancel() {
      if (number !== null) removePick(number);
    },
  };
}

// Only a drag belongs to a pick's number. A click goes through to the picture that it covers.
function moving(start, slack, number) {
  const { box } = state.picks.find((pick) => pick.number === number);
  let isDragged = false;
  return {
    move(position) {
      isDragged ||= distance(start, position) > slack;
      if (!isDragged) return;
      const along = (axis) => Math.round((position[axis] - start[axis]) / cellSide());
      state.chosen = number;
      changePick(number, { box: shifted(box, along("x"), along("y")) });
    },
    end() {
      if (!isDragged && !state.isPanning) clickAt(start, slack);
    },
  };
}

function panning() {
  return { move: (position, before) => panBy(position.x - before.x, position.y - before.y) };
}

// Touches arrive one at a time. The picture follows their midpoint and their distance.
function pinching() {
  return {
    move(position, before) {
      const other = [...pressed.values()].find((finger) => finger !== position);
      if (!other) return;
      const middle = { x: (before.x + other.x) / 2, y: (before.y + other.y) / 2 };
      const spread = (distance(position, other) || 1) / (distance(before, other) || 1);
      zoomBy(spread, fromStage(middle));
      panBy((position.x - before.x) / 2, (position.y - before.y) / 2);
    },
  };
}

function startGesture(event, position) {
  if (pressed.size > 1) {
    gesture.cancel?.();
    return pinching();
  }
  const badge = event.target.closest(".badge");
  const slack = event.pointerType === "mouse" ? 3 : 9;
  if (event.button === 1 || event.shiftKey) return panning();
  if (badge) return moving(position, slack, Number(badge.dataset.number));
  if (state.isPanning) return panning();
  return picking(position, slack);
}

function pointAt(cell) {
  pointed = cell;
  drawReadout();
  drawPreview();
}

stage.onpointerdown = (event) => {
  if (event.button > 1) return;
  stage.setPointerCapture(event.pointerId);
  const position = positionIn(stage, event);
  pressed.set(event.pointerId, position);
  gesture = startGesture(event, position);
};

stage.onmousedown = (event) => {
  if (event.button === 1) event.preventDefault(); // The middle button would scroll the page.
};

stage.onpointermove = (event) => {
  const position = positionIn(stage, event);
  const before = pressed.get(event.pointerId);
  if (!before) return pointAt(cellAt(position));
  pointed = null;
  pressed.set(event.pointerId, position);
  gesture.move?.(position, before);
};

stage.onpointerup = stage.onpointercancel = (event) => {
  if (!pressed.delete(event.pointerId)) return;
  if (event.type === "pointerup") gesture.end?.();
  else gesture.cancel?.();
  gesture = {};
};

stage.onpointerleave = () => pointAt(null);

stage.addEventListener("wheel", (event) => {
  const isForThePage = event.deltaY >= 0 && state.view.zoom === 1 && !event.ctrlKey;
  if (isForThePage) return;
  event.preventDefault();
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 30 * event.deltaY;
  const speed = event.ctrlKey ? 0.01 : 0.003; // A pinch on a touchpad comes with Ctrl.
  zoomBy(Math.exp(-clamp(speed * pixels, -0.5, 0.5)), fromStage(positionIn(stage, event)));
}, { passive: false });
