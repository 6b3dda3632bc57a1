// Where items go: a column for each depth, and each first child level with its parent.
// The path's child is always first, so the path to the answer is the straight top row.

const GAP = { width: 48, height: 8 };
const ROOT_WIDTH = 96;

/** The size of every card but the root's, chosen so that most of a run's thoughts fit on one line. */
class Grid {
  constructor({ labels, captions, values, inTrouble }) {
    const context = byId("lines").getContext("2d");
    context.font = `550 12px ${getComputedStyle(document.body).fontFamily}`;
    const stride = Math.ceil(labels.length / 200);
    const sample = labels.filter((_, index) => index % stride === 0);
    const widths = sample.map((label) => context.measureText(label).width).sort((a, b) => a - b);
    const marks = inTrouble.size ? 100 : 80; // a card's icon and score, and perhaps a warning
    const wanted = Math.ceil(widths[Math.floor(widths.length * 0.97)]) + marks;
    this.lines = wanted > 280 ? 3 : 1;
    this.card =
      wanted > 280 ? { width: 216, height: 60 } : { width: Math.max(wanted, 130), height: 34 };
    const notes = new Set(Object.values(captions).map(([text]) => text));
    if (notes.size) {
      const widest = [...notes].reduce(
        (most, text) => Math.max(most, context.measureText(text).width),
        0,
      );
      this.lines = Math.min(this.lines, 2);
      this.card.width = clamp(Math.ceil(widest) + 75, this.card.width, 280);
      this.card.height = 15 * this.lines + 28;
    }
    const room = (text) => (text ? Math.ceil(context.measureText(text).width) + 8 : 0);
    this.rootWidth = ROOT_WIDTH + room(values[0]) + Math.max(0, room(captions[0]?.[0]) - 40);
    this.pitch = { width: this.card.width + GAP.width, height: this.card.height + GAP.height };
  }

  width(depth) {
    return depth ? this.card.width : this.rootWidth;
  }

  left(depth) {
    return depth ? this.rootWidth + GAP.width + (depth - 1) * this.pitch.width : 0;
  }

  depthAt(x) {
    return Math.max(0, Math.floor((x - this.left(1)) / this.pitch.width) + 1);
  }
}

class Layout {
  /** Place every item that no folded ancestor hides, in time in line with their number. */
  constructor(run, folded) {
    this.rows = new Int32Array(run.size).fill(NONE);
    this.columns = [];
    this.height = 0;
    const shown = (item) => (folded[item] || !run.below[item] ? [] : run.children(item));
    const stack = [0];
    while (stack.length) {
      const chain = [];
      for (let item = stack.pop(); item !== undefined; item = shown(item)[0]) chain.push(item);
      let row = 0;
      for (const item of chain) {
        const above = this.columns[run.depths[item]]?.at(-1);
        if (above !== undefined) row = Math.max(row, this.rows[above] + 1);
      }
      for (const item of chain) {
        this.rows[item] = row;
        (this.columns[run.depths[item]] ??= []).push(item);
        const children = shown(item);
        for (let index = children.length - 1; index > 0; index--) stack.push(children[index]);
      }
      this.height = Math.max(this.height, row + 1);
    }
  }

  /** The place in a column of its first item at or below `row`. */
  search(column, row) {
    let low = 0;
    for (let high = column.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.rows[column[middle]] < row) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
