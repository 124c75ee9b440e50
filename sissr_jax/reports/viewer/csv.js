// Saves the spectra, with a row for each band.

// A spreadsheet runs a cell that starts with = + - or @, and in some countries a cell ends at ";".
function textCell(text) {
  const inert = text.replace(/(^|[;\t])(?=[\s"]*[=+\-@])/g, "$1'");
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

const numberCell = (value) => (Number.isFinite(value) ? value.toPrecision(7) : "");

function columnsOf(pick) {
  const isShared = state.picks.some((other) => other !== pick && nameOf(other) === nameOf(pick));
  const name = isShared ? `${nameOf(pick)} (${pick.number})` : nameOf(pick);
  const found = measure(pick.box);
  const others = ["low", "high", "reference"].filter((kind) => found[kind]);
  return [
    { name, values: found.spectrum },
    ...others.map((kind) => ({ name: `${name} ${kind}`, values: found[kind] })),
  ];
}

function saveCsv() {
  const columns = state.picks.flatMap(columnsOf);
  const names = columns.map(({ name }) => textCell(name));
  const lines = [
    [facts.hasWavelengths ? "wavelength_nm" : "band", ...names],
    ...centres.map((centre, rank) => [centre, ...columns.map(({ values }) => numberCell(values[rank]))]),
  ];
  const text = lines.map((line) => `${line.join(",")}\n`).join("");
  const byteOrderMark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // Excel needs it to read UTF-8.
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([byteOrderMark, text], { type: "text/csv" }));
  link.download = "spectra.csv";
  link.click();
}
