// The state of the page. The controls and the picture are both drawn from it.

const state = {
  mode: reference ? "error" : "colour",
  light: facts.firstLight,
  rank: Math.floor(bands.length / 2),
  stops: { picture: 0, error: 0 }, // The error map has its own, so that brightness does not alter it.
  isMatched: facts.scale?.matched ?? false, // Whether the reference is brought to the cube's scale.
  view: { zoom: 1, x: width / 2, y: height / 2 },
  isPanning: false,
  picks: [], // Each is { number, name, box }.
  chosen: null, // The number of the pick that the keys move.
};

let pointed = null; // The cell under the pointer.

// The tab keeps the state across Back and Reload, unless the page now holds other values.
const stateKey = JSON.stringify([location.pathname, size, bands, facts.checksums, facts.scale]);

const stopsKind = () => (state.mode === "error" ? "error" : "picture");
const gain = () => 2 ** state.stops[stopsKind()];

function update(changes = {}) {
  Object.assign(state, changes);
  draw();
  withStorage((storage) => storage.setItem(stateKey, JSON.stringify(state)));
}

function restoreState() {
  withStorage((storage) => Object.assign(state, JSON.parse(storage.getItem(stateKey))));
}

function withStorage(action) {
  try {
    action(sessionStorage);
  } catch {
    // A browser may refuse storage, as in a notebook's frame. The page then starts afresh.
  }
}
