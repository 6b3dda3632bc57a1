// The tree on screen: what is folded, selected and in view. Only what is in view is drawn.

const FOLDS_TRIED = 60;

class Stage {
  constructor(run, onSelect) {
    Object.assign(this, { run, onSelect, moment: run.end, selected: NONE, current: NONE });
    this.found = new Set();
    this.cards = new Map();
    this.folded = new Uint8Array(run.size);
    this.element = byId("stage");
    this.grid = new Grid(run);
    this.element.style.setProperty("--card-height", `${this.grid.card.height}px`);
    this.element.style.setProperty("--card-lines", this.grid.lines);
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
    const { camera, run } = this;
    // The whole path, if its text stays legible so; else one end of it.
    const fits = camera.fitsWidth >= 0.7;
    camera.reset(fits ? Math.min(camera.fitsWidth, 1) : 0.85);
    // A puzzle is read from its start. An agent's steps or a text's versions lead up to the answer.
    if (fits || !run.pathIsAnswer || !(run.vote || run.best in run.captions)) return;
    const { left, width } = this.place(run.best);
    camera.moveTo(
      Math.min(MARGIN, camera.width - 2 * MARGIN - (left + width) * camera.zoom),
      MARGIN,
    );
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

  /** Fold or unfold everything. The path and the selected item stay in sight. */
  foldAll(fold) {
    this.folded.fill(fold ? 1 : 0);
    for (const item of this.run.path) this.folded[item] = 0;
    this.arrange();
    this.home();
    if (this.selected !== NONE) this.reveal(this.selected);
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
    const view = {
      x: camera.x,
      y: camera.y,
      zoomX: camera.zoomX,
      zoom: camera.zoom,
      height: camera.height,
    };
    const isClose = camera.zoom >= READABLE;
    drawLines(
      this,
      context,
      view,
      rowHeight < 4 ? linked.filter((item) => this.run.below[item]) : linked,
    );
    if (!isClose) drawBars(this, context, view, inView);
    showCards(this, isClose ? inView : []);
  }
}
