// What the stage draws on its canvas: lines, and bars in place of cards when zoomed far out.

/** An item's left and right edges and its middle height, on screen. */
function anchors(stage, view, item) {
  const { left, top, width, height } = stage.place(item);
  const x = view.x + left * view.zoomX;
  return [x, x + width * view.zoomX, Math.round(view.y + (top + height / 2) * view.zoom) + 0.5];
}

function drawLines(stage, context, view, items) {
  const { run, selected } = stage;
  const stroke = (ends, colour, width) => {
    context.beginPath();
    for (const item of ends) {
      if (!item) continue;
      const [, fromX, fromY] = anchors(stage, view, run.parents[item]);
      const [toX, , y] = anchors(stage, view, item);
      const toY = Math.min(y, view.height + 20);
      const trunk = Math.round(fromX + (toX - fromX) * 0.6) + 0.5;
      context.moveTo(fromX, fromY);
      if (toY > fromY) {
        context.lineTo(trunk, fromY);
        context.arcTo(trunk, toY, toX, toY, Math.min(7 * view.zoom, toY - fromY));
      }
      context.lineTo(toX, y === fromY ? y : toY);
    }
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.stroke();
  };
  const isDrawn = (item) => stage.layout.rows[item] !== NONE && stage.moment.present[item];
  stroke(items, palette.line, 1);
  const followed = stage.current === NONE ? selected : stage.current;
  if (followed !== NONE && isDrawn(followed)) {
    stroke(run.lineage(followed), followed === selected ? palette.focus : palette.ink, 2);
  }
  if (stage.moment.isEnd && !run.summary.pieces)
    stroke(run.path.filter(isDrawn), palette.accent, 3);
  drawSources(stage, context, view, items, isDrawn);
}

/** Dashed curves to each combined thought from its other sources. */
function drawSources(stage, context, view, items, isDrawn) {
  const { run } = stage;
  for (const item of items) {
    const sources = run.sources[item]?.filter(
      (each) => each !== run.parents[item] && isDrawn(each),
    );
    if (!sources) continue;
    const [toX, , toY] = anchors(stage, view, item);
    context.beginPath();
    for (const source of sources) {
      const [left, right, fromY] = anchors(stage, view, source);
      // A curve from a source that lies no further left would cross cards, so it shows on demand.
      const isBefore = right < toX;
      if (!isBefore && item !== stage.selected) continue;
      const fromX = isBefore ? right : left;
      const middle = isBefore ? (fromX + toX) / 2 : toX - GAP.width * view.zoomX;
      context.moveTo(fromX, fromY);
      context.bezierCurveTo(middle, fromY, middle, toY, toX, toY);
    }
    context.strokeStyle = item === stage.selected ? palette.focus : palette.muted;
    context.lineWidth = 1.5;
    context.setLineDash([4, 3]);
    context.stroke();
    context.setLineDash([]);
  }
}

function drawBars(stage, context, view, items) {
  const { run, moment } = stage;
  const height = Math.max(stage.grid.card.height * view.zoom, 1);
  const bar = (item, share, least) => {
    const [left, right, y] = anchors(stage, view, item);
    const thickness = Math.max(height, least);
    context.fillRect(left, y - thickness / 2, (right - left) * share, thickness);
  };
  // Pruned and merged items are short, so the living branches stand out.
  const isSpent = (item) => moment.drops[item] !== NONE || item >= run.nodeCount;
  const layers = [
    [palette.line, 0.3, 0, isSpent],
    [palette.line, 1, 0, (item) => !isSpent(item)],
    [palette.warn, 1, 2, (item) => stage.found.has(item)],
    [palette.accent, 1, 5, (item) => moment.isEnd && run.highlighted.has(item)],
    [palette.focus, 1, 4, (item) => item === stage.selected || item === stage.current],
  ];
  for (const [colour, share, least, belongs] of layers) {
    context.fillStyle = colour;
    for (const item of items) if (belongs(item)) bar(item, share, least);
  }
}
