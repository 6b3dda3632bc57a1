// Panning and zooming, by mouse, wheel and touch.

const MARGIN = 20;
const READABLE = 0.5; // the smallest zoom at which cards have text

class Camera {
  constructor(element, onMove) {
    Object.assign(this, { element, onMove, x: MARGIN, y: MARGIN, zoom: 1, dragged: false });
    this.world = { width: 1, height: 1 };
    this.pointers = new Map();
    element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.press(event));
    window.addEventListener("pointermove", (event) => this.drag(event));
    for (const name of ["pointerup", "pointercancel"]) {
      window.addEventListener(name, (event) => {
        this.pointers.delete(event.pointerId);
        element.classList.remove("dragging");
      });
    }
  }

  get width() {
    return this.element.clientWidth;
  }
  get height() {
    return this.element.clientHeight;
  }
  get fitsWidth() {
    return Math.max(this.width - 2 * MARGIN, 1) / this.world.width;
  }
  get fitsHeight() {
    return Math.max(this.height - 2 * MARGIN, 1) / this.world.height;
  }
  get fitsAll() {
    return Math.min(this.fitsWidth, this.fitsHeight, 1);
  }

  /** A large tree is far taller than wide, so once its text is gone only its height shrinks. */
  get zoomX() {
    return this.zoom >= READABLE ? this.zoom : Math.max(this.zoom, Math.min(this.fitsWidth, 1));
  }

  moveTo(x, y) {
    const keep = (offset, world, view) =>
      clamp(offset, Math.min(MARGIN, view / 2 - world), Math.max(view / 2, view - world));
    this.x = keep(x, this.world.width * this.zoomX, this.width);
    this.y = keep(y, this.world.height * this.zoom, this.height);
    this.onMove();
  }

  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const worldX = (x - this.x) / this.zoomX;
    const worldY = (y - this.y) / this.zoom;
    this.zoom = clamp(this.zoom * factor, Math.min(this.fitsAll, READABLE), 2);
    // Keep what is under the pointer in place, but open no gap above or left of the tree.
    const snug = (offset, before) => Math.min(offset, Math.max(before, MARGIN));
    const stretched = this.zoomX > this.zoom;
    this.moveTo(
      stretched ? MARGIN : snug(x - worldX * this.zoomX, this.x),
      snug(y - worldY * this.zoom, this.y),
    );
  }

  reset(zoom) {
    this.zoom = zoom;
    this.moveTo(MARGIN, MARGIN);
  }

  /** Bring the card at this place in the world into view, moving no more than is needed. */
  reveal({ left, top, width, height }) {
    const into = (offset, start, size, view) => {
      const wanted = Math.max(Math.min(offset, view - 2 * MARGIN - start - size), MARGIN - start);
      const isFar = Math.abs(wanted - offset) > view / 2;
      return isFar ? Math.min(MARGIN, (view - size) / 2 - start) : wanted;
    };
    this.moveTo(
      into(this.x, left * this.zoomX, width * this.zoomX, this.width),
      into(this.y, top * this.zoom, height * this.zoom, this.height),
    );
  }

  point(event) {
    const box = this.element.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 20 : 1;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) {
      const { x, y } = this.point(event);
      this.zoomBy(Math.exp(-clamp(dy, -30, 30) / 100), x, y);
    } else if (event.shiftKey) this.moveTo(this.x - (dx || dy), this.y);
    else this.moveTo(this.x - dx, this.y - dy);
  }

  press(event) {
    if (event.button) return;
    this.dragged = this.pointers.size > 0;
    this.pointers.set(event.pointerId, this.point(event));
  }

  drag(event) {
    const from = this.pointers.get(event.pointerId);
    if (!from) return;
    const to = this.point(event);
    const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    if (!this.dragged && apart(from, to) < 4) return; // an unsteady click is still a click
    this.dragged = true;
    this.element.classList.add("dragging");
    const other = [...this.pointers.values()].find((pointer) => pointer !== from);
    this.pointers.set(event.pointerId, to);
    if (other) this.zoomBy(apart(to, other) / (apart(from, other) || 1), other.x, other.y);
    else this.moveTo(this.x + to.x - from.x, this.y + to.y - from.y);
  }
}
