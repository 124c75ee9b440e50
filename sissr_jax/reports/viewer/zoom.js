// Zoom and pan. The view is the cell at the middle of the stage, and a zoom that is 1 when all fits.

const ZOOM_STEP = 1.5;
const LARGEST_CELL = 64; // In screen pixels.

const stageSize = () => ({ x: $("stage").clientWidth || 1, y: $("stage").clientHeight || 1 });
const fittingScale = () => Math.min(stageSize().x / width, stageSize().y / height);
const cellSide = () => state.view.zoom * fittingScale();

function toStage(x, y) {
  return {
    x: stageSize().x / 2 + (x - state.view.x) * cellSide(),
    y: stageSize().y / 2 + (y - state.view.y) * cellSide(),
  };
}

function fromStage({ x, y }) {
  const corner = toStage(0, 0);
  return { x: (x - corner.x) / cellSide(), y: (y - corner.y) / cellSide() };
}

function nearestCell({ x, y }) {
  return { x: clamp(Math.floor(x), 0, width - 1), y: clamp(Math.floor(y), 0, height - 1) };
}

// The cell at a position on the stage, or null beside the picture.
function cellAt(position) {
  const { x, y } = fromStage(position);
  return x >= 0 && x < width && y >= 0 && y < height ? nearestCell({ x, y }) : null;
}

// The nearest view that leaves no needless margin.
function bounded({ zoom, x, y }) {
  function middle(wanted, length, room) {
    const half = Math.min(room / (zoom * fittingScale()), length) / 2;
    return clamp(wanted, half, length - half);
  }
  return { zoom, x: middle(x, width, stageSize().x), y: middle(y, height, stageSize().y) };
}

// Zooms about a point, in cells, which stays where it is on the stage.
function zoomBy(factor, about) {
  const { view } = state;
  const zoom = clamp(view.zoom * factor, 1, Math.max(LARGEST_CELL / fittingScale(), 4));
  const moved = (axis) => about[axis] + ((view[axis] - about[axis]) * view.zoom) / zoom;
  update({ view: bounded({ zoom, x: moved("x"), y: moved("y") }) });
}

// For buttons and keys: zooms about the chosen pick if it is visible.
function zoomAtPick(factor) {
  const box = chosenPick()?.box;
  const middle = box && { x: (box.left + box.right + 1) / 2, y: (box.top + box.bottom + 1) / 2 };
  const isInSight = middle && Object.values(overshoot(middle.x, middle.y)).every((d) => d === 0);
  zoomBy(factor, isInSight ? middle : state.view);
}

// Moves the picture by screen pixels.
function panBy(dx, dy) {
  const { zoom, x, y } = state.view;
  update({ view: bounded({ zoom, x: x - dx / cellSide(), y: y - dy / cellSide() }) });
}

// How far a point is outside the stage, or within a margin of its edge, in screen pixels.
function overshoot(x, y, margin = 0) {
  const at = toStage(x, y);
  const beyond = (axis) => at[axis] - clamp(at[axis], margin, stageSize()[axis] - margin);
  return { x: beyond("x"), y: beyond("y") };
}

function bringIntoSight(x, y) {
  const beyond = overshoot(x + 0.5, y + 0.5, 48);
  panBy(-beyond.x, -beyond.y);
}

function placePicture() {
  const corner = toStage(0, 0);
  Object.assign($("picture").style, {
    left: `${corner.x}px`,
    top: `${corner.y}px`,
    width: `${width * cellSide()}px`,
    height: `${height * cellSide()}px`,
    imageRendering: cellSide() > 2.5 ? "pixelated" : "auto",
  });
}
