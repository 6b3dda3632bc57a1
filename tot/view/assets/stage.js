// The tree on screen. Only the items in view become elements; lines, and the bars that stand for
// items when zoomed far out, are drawn on a canvas.

const FOLDS_TRIED = 60;
const KIND_WORDS = {
  answer: "Answer", final: "Finished", expanded: "Expanded",
  open: "Unexpanded", dropped: "Pruned", merged: "Merged",
};

class Stage {
  constructor(run, onSelect) {
    Object.assign(this, { run, onSelect, moment: run.end, selected: NONE, current: NONE });
    this.found = new Map();
    this.cards = new Map();
    this.folded = new Uint8Array(run.size);
    this.element = byId("stage");
    this.grid = new Grid(run.labels);
    this.element.style.setProperty("--card-height", `${this.grid.card.height}px`);
    this.element.style.setProperty("--card-lines", Math.floor((this.grid.card.height - 4) / 15));
    this.camera = new Camera(this.element, () => this.redraw());
    this.element.addEventListener("click", (event) => this.click(event));
    new ResizeObserver(() => this.redraw()).observe(this.element);
    this.foldAll(true);
    this.unfoldWhatFits();
  }

  /** Open with the path and its rivals, and with as many of their branches as the window holds. */
  unfoldWhatFits() {
    const { run, folded, camera } = this;
    const room = (camera.height - MARGIN) / (this.grid.pitch.height * camera.zoom);
    const rows = Math.floor(room);
    const queue = this.layout.columns.flat().filter((item) => folded[item] && run.below[item]);
    for (let index = 0; index < Math.min(queue.length, FOLDS_TRIED); index++) {
      const item = queue[index];
      if (run.offspring[item].length > rows) continue;
      folded[item] = 0;
      if (new Layout(run, folded).height > rows) folded[item] = 1;
      else queue.push(...run.children(item).filter((child) => run.below[child]));
    }
    this.arrange();
    this.home();
  }

  home() {
    this.camera.reset(clamp(this.camera.fitsWidth, 0.8, 1));
  }

  place(item) {
    const { grid } = this;
    const depth = this.run.depths[item];
    const top = this.layout.rows[item] * grid.pitch.height;
    return { left: grid.left(depth), top, width: grid.width(depth), height: grid.card.height };
  }

  arrange() {
    this.layout = new Layout(this.run, this.folded);
    this.camera.world = {
      width: this.grid.left(this.layout.columns.length) - GAP.width,
      height: this.layout.height * this.grid.pitch.height,
    };
    this.hasFolds = this.layout.rows.includes(NONE);
    byId("fold").textContent = this.hasFolds ? "Unfold all" : "Fold to path";
    this.redraw();
  }

  foldAll(fold) {
    this.folded.fill(fold ? 1 : 0);
    for (const item of this.run.path) this.folded[item] = 0;
    this.arrange();
    this.home();
  }

  /** Fold or unfold one item, which stays where it is on screen. */
  toggle(item) {
    const before = this.place(item).top;
    this.folded[item] ^= 1;
    this.arrange();
    const camera = this.camera;
    camera.moveTo(camera.x, camera.y + (before - this.place(item).top) * camera.zoom);
  }

  reveal(item) {
    if (this.layout.rows[item] === NONE) {
      for (const above of this.run.lineage(item).slice(0, -1)) this.folded[above] = 0;
      this.arrange();
    }
    this.camera.reveal(this.place(item));
  }

  /** The item that an arrow key leads to from the selected one. */
  neighbour(key) {
    const { run, layout, selected } = this;
    if (selected === NONE || !this.moment.present[selected]) return 0;
    if (layout.rows[selected] === NONE) return selected;
    const exists = (item) => this.moment.present[item];
    const column = layout.columns[run.depths[selected]];
    const index = layout.search(column, layout.rows[selected]);
    const ways = {
      ArrowLeft: () => Math.max(run.parents[selected], 0),
      ArrowRight: () => run.children(selected).find(exists),
      ArrowUp: () => column.slice(0, index).findLast(exists),
      ArrowDown: () => column.slice(index + 1).find(exists),
    };
    return ways[key]() ?? selected;
  }

  click(event) {
    const { camera, layout, grid } = this;
    if (camera.dragged) return;
    const card = event.target.closest(".card");
    if (card && event.target.matches(".knob")) this.toggle(card.item);
    else if (card) this.onSelect(card.item);
    else if (camera.zoom < READABLE) {
      const { x, y } = camera.point(event);
      const column = layout.columns[grid.depthAt((x - camera.x) / camera.zoomX)] ?? [];
      const row = Math.floor((y - camera.y) / camera.zoom / grid.pitch.height);
      const item = column[layout.search(column, row)] ?? column.at(-1);
      if (item === undefined || !this.moment.present[item]) return;
      camera.reset(1);
      this.onSelect(item);
    }
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { camera, layout, moment, grid } = this;
    const rowHeight = grid.pitch.height * camera.zoom;
    const firstRow = Math.floor(-camera.y / rowHeight);
    const lastRow = Math.floor((camera.height - camera.y) / rowHeight);
    const inView = [];
    const linked = [];
    const columns = layout.columns.slice(
      grid.depthAt(-camera.x / camera.zoomX),
      grid.depthAt((camera.width - camera.x) / camera.zoomX) + 2,
    );
    for (const column of columns) {
      const end = layout.search(column, lastRow + 1);
      for (let index = layout.search(column, firstRow); index < column.length; index++) {
        const item = column[index];
        if (!moment.present[item]) continue;
        linked.push(item);
        if (index >= end) break; // the line to the first item below the view may cross it
        inView.push(item);
      }
    }
    const context = freshContext(byId("lines"));
    const view = { x: camera.x, y: camera.y, zoomX: camera.zoomX, zoom: camera.zoom, height: camera.height };
    const isClose = camera.zoom >= READABLE;
    this.drawLines(context, view, rowHeight < 4 ? linked.filter((item) => this.run.below[item]) : linked);
    if (!isClose) this.drawBars(context, view, inView);
    this.showCards(isClose ? inView : []);
  }

  /** An item's left and right edges and its middle height, on screen. */
  anchors(view, item) {
    const { left, top, width, height } = this.place(item);
    const x = view.x + left * view.zoomX;
    return [x, x + width * view.zoomX, Math.round(view.y + (top + height / 2) * view.zoom) + 0.5];
  }

  drawLines(context, view, items) {
    const { run, selected } = this;
    const stroke = (ends, colour, width) => {
      context.beginPath();
      for (const item of ends) {
        if (!item) continue;
        const [, fromX, fromY] = this.anchors(view, run.parents[item]);
        const [toX, , y] = this.anchors(view, item);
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
    const isDrawn = (item) => this.layout.rows[item] !== NONE && this.moment.present[item];
    stroke(items, palette.line, 1);
    const followed = this.current === NONE ? selected : this.current;
    if (followed !== NONE && isDrawn(followed)) {
      stroke(run.lineage(followed), followed === selected ? palette.focus : palette.ink, 2);
    }
    if (this.moment.isEnd) stroke(run.path.filter(isDrawn), palette.accent, 3);
  }

  drawBars(context, view, items) {
    const { run, moment } = this;
    const height = Math.max(this.grid.card.height * view.zoom, 1);
    const bar = (item, share, least) => {
      const [left, right, y] = this.anchors(view, item);
      const thickness = Math.max(height, least);
      context.fillRect(left, y - thickness / 2, (right - left) * share, thickness);
    };
    // Pruned and merged items are short, so the living branches stand out.
    const isSpent = (item) => moment.drops[item] !== NONE || item >= run.nodeCount;
    const layers = [
      [palette.line, 0.3, 0, isSpent],
      [palette.line, 1, 0, (item) => !isSpent(item)],
      [palette.warn, 1, 2, (item) => this.found.has(item)],
      [palette.accent, 1, 5, (item) => moment.isEnd && run.onPath.has(item)],
      [palette.focus, 1, 4, (item) => item === this.selected || item === this.current],
    ];
    for (const [colour, share, least, belongs] of layers) {
      context.fillStyle = colour;
      for (const item of items) if (belongs(item)) bar(item, share, least);
    }
  }

  showCards(items) {
    const { camera, run, moment } = this;
    const layer = byId("cards");
    // Cards are placed from a nearby origin: browsers lose precision past a few million pixels.
    const origin = (offset) => Math.floor(-offset / camera.zoom / 8192) * 8192;
    const [originX, originY] = [origin(camera.x), origin(camera.y)];
    const shift = (offset, from) => Math.round(offset + from * camera.zoom);
    layer.style.transform =
      `translate(${shift(camera.x, originX)}px, ${shift(camera.y, originY)}px) scale(${camera.zoom})`;
    const previous = this.cards;
    this.cards = new Map();
    for (const item of items) {
      const card = previous.get(item) ?? layer.appendChild(Object.assign(make("div"), { item }));
      previous.delete(item);
      this.cards.set(item, card);
      this.fillCard(card, item);
      card.classList.toggle("path", moment.isEnd && run.onPath.has(item));
      card.classList.toggle("found", this.found.has(item));
      card.classList.toggle("current", item === this.current);
      card.ariaSelected = item === this.selected;
      const { left, top, width } = this.place(item);
      card.style.width = `${width}px`;
      card.style.left = `${left - originX}px`;
      card.style.top = `${top - originY}px`;
    }
    for (const card of previous.values()) card.remove();
    if (this.cards.has(this.selected)) this.element.setAttribute("aria-activedescendant", `item-${this.selected}`);
    else this.element.removeAttribute("aria-activedescendant");
  }

  fillCard(card, item) {
    const { run, moment } = this;
    const kind = moment.kind(item);
    const score = moment.score(item);
    const foldable = run.below[item] > 0 && (moment.isEnd || moment.expanded[item] > 0);
    const look = [kind, score, foldable, this.folded[item]].join();
    if (card.look === look) return;
    const words = kind === "dropped" ? `Pruned: ${run.reasons[moment.reason(item)]}` : KIND_WORDS[kind];
    Object.assign(card, {
      look,
      id: `item-${item}`,
      className: `card ${kind}`,
      role: "treeitem",
      title: `${run.labels[item]}\n${words}`,
      ariaLevel: run.depths[item] + 1,
      ariaExpanded: foldable ? !this.folded[item] : null,
    });
    card.style.setProperty("--score", `${score * 100}%`);
    const count = run.below[item] < 1000 ? run.below[item] : `${Math.round(run.below[item] / 1000)}k`;
    const parts = [
      icon(kind),
      Object.assign(make("span.label", run.labels[item] || "(no text)"), { dir: "auto" }),
      run.inTrouble.has(item) && icon("trouble"),
      score && make("span.score", score),
      foldable && make("span.knob", this.folded[item] ? `+${count}` : "−"),
    ];
    card.replaceChildren(...parts.filter(Boolean));
  }
}
