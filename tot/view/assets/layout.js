// Where items go: a column for each depth, and each first child level with its parent.
// The path's child is always first, so the path to the answer is the straight top row.

const CARD = { width: 212, height: 38 };
const CELL = { width: 256, height: 46 };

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
