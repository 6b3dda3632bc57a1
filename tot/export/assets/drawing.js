// A state as its task draws it: text, a grid, or titled sections.

function drawingText({ text, grid, sections }) {
  return text ?? grid?.map((row) => row.join("")).join("\n") ?? sections.flat().join("\n");
}

/** What differs from `before`, the parent's state, stands out. */
function drawState(panel, { text, grid, sections }, before) {
  if (grid) return drawGrid(grid, before?.grid);
  if (!sections) return text.trim() && panel.text("pre", text);
  const old = new Map(before?.sections);
  const part = ([title, body]) =>
    make(
      before && old.get(title) !== body ? "div.changed" : "div",
      looksLikeCode(body) ? copyHeading(make("h3", title), body) : make("h3", title),
      panel.text(needsColumns(body) ? "pre" : "p.body", body),
    );
  return sections.length > 0 && make("div.box", sections.map(part));
}

/** Tables and code are read in a fixed-width font. */
function needsColumns(text) {
  return / [|=] |\t| {2}/.test(text) || looksLikeCode(text);
}

function drawGrid(grid, before) {
  const cell = (value, row, column) => {
    if (value === "#") return make("td.block");
    return make(before && before[row]?.[column] !== value ? "td.changed" : "td", value);
  };
  const rows = grid.map((cells, row) =>
    make("tr", ...cells.map((value, column) => cell(value, row, column))),
  );
  return make("div.scrolls", make(grid[0]?.length > 9 ? "table.grid.dense" : "table.grid", rows));
}
