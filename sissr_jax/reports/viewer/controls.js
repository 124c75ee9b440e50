// Connects the controls to the state, and starts the page.

function drawControls() {
  $("mode").value = state.mode;
  $("light").value = state.light;
  $("band").value = state.rank;
  $("band-name").textContent = $("band").ariaValueText = bandName(state.rank);
  // The error scale widens far enough to hold the largest error.
  const isError = state.mode === "error";
  const span = isError ? Math.ceil(Math.log2(errorMap().largest / errorMap().top)) : 0;
  $("stops-label").textContent = isError ? "Contrast" : "Brightness";
  $("stops").min = -Math.max(span, 4);
  $("stops").value = state.stops[stopsKind()];
  $("stops-name").textContent = $("stops").ariaValueText = `× ${short(gain(), 2)}`;
  $("pan").ariaPressed = state.isPanning;
  $("stage").classList.toggle("panning", state.isPanning);
  $("save").disabled = $("clear").disabled = !state.picks.length;
}

function draw() {
  drawControls();
  if (reference) drawComparison();
  drawPicture();
  placePicture();
  drawMarks();
  drawReadout();
  drawList();
  drawPlot();
}

$("mode").onchange = () => update({ mode: $("mode").value });
$("light").onchange = () => update({ mode: "colour", light: Number($("light").value) });
$("band").oninput = () => update({ mode: "band", rank: Number($("band").value) });
$("stops").oninput = () => update({ stops: { ...state.stops, [stopsKind()]: Number($("stops").value) } });
if (reference) {
  $("match").onchange = () => update({ isMatched: $("match").checked, stops: { ...state.stops, error: 0 } });
}
$("zoom-in").onclick = () => zoomAtPick(ZOOM_STEP);
$("zoom-out").onclick = () => zoomAtPick(1 / ZOOM_STEP);
$("fit").onclick = () => zoomAtPick(0);
$("pan").onclick = () => update({ isPanning: !state.isPanning });
$("save").onclick = saveCsv;
$("clear").onclick = () => {
  $("stage").focus({ preventScroll: true }); // The button is about to be disabled.
  update({ picks: [], chosen: null });
};

Object.assign($("picture"), { width, height });
restoreState();
draw();
addEventListener("pageshow", draw);
new ResizeObserver(() => update({ view: bounded(state.view) })).observe($("stage"));
