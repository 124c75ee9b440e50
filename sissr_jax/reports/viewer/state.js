// The one record of what is shown. Controls and picture are both drawn from it, so they agree.

const state = {
  mode: "colour",
  light: facts.firstLight,
  rank: Math.floor(bands.length / 2),
  stops: 0,
  view: { zoom: 1, x: width / 2, y: height / 2 },
  isPanning: false,
  picks: [], // Each is { number, name, box }.
  chosen: null, // The number of the pick that the keys move.
};

let pointed = null; // The cell under the pointer.

// The tab keeps the state across Back and Reload, unless the page now holds another kind of cube.
const stateKey = JSON.stringify([location.pathname, size, step, bands, !reference]);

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
