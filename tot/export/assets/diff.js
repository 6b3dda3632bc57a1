// What changed between two texts. It is worked out here, so that the page need not hold it.

const MOST_EDITS = 1500; // beyond this, all between the common ends is shown as replaced
const CONTEXT_LINES = 2;
const PAGE_OF_LINES = 400;

/** Return runs `{ same }` and `{ removed, added }` that turn the list `a` into `b`. */
function diff(a, b) {
  let [start, end] = [0, 0];
  const shorter = Math.min(a.length, b.length);
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-end - 1) === b.at(-end - 1)) end++;
  const inner = [a, b].map((list) => list.slice(start, list.length - end));
  const matches = [
    [0, 0, start],
    ...commonRuns(...inner).map(([x, y, length]) => [start + x, start + y, length]),
    [a.length - end, b.length - end, end],
  ];
  const runs = [];
  let [fromA, fromB] = [0, 0];
  for (const [x, y, length] of matches) {
    if (x > fromA || y > fromB) runs.push({ removed: a.slice(fromA, x), added: b.slice(fromB, y) });
    if (length) runs.push({ same: a.slice(x, x + length) });
    [fromA, fromB] = [x + length, y + length];
  }
  return runs;
}

/** The longest common subsequence as `[x, y, length]`, by Myers' O(ND) algorithm (1986). */
function commonRuns(a, b) {
  const furthest = new Map([[1, { x: 0, runs: null }]]); // by diagonal, x - y
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    for (let k = -edits; k <= edits; k += 2) {
      const [left, above] = [furthest.get(k - 1), furthest.get(k + 1)];
      const isAddition = k === -edits || (k < edits && left.x < above.x);
      const from = isAddition ? above.x : left.x + 1;
      let [x, { runs }] = [from, isAddition ? above : left];
      while (x < a.length && x - k < b.length && a[x] === b[x - k]) x++;
      if (x > from) runs = { last: [from, from - k, x - from], before: runs };
      furthest.set(k, { x, runs });
      if (x < a.length || x - k < b.length) continue;
      const found = [];
      for (; runs; runs = runs.before) found.push(runs.last);
      return found.reverse();
    }
  }
  return [];
}

/** Lines that were removed and added, with a few around them. */
function diffView(before, after) {
  const runs = diff(...[before, after].map((text) => text.trimEnd().split("\n")));
  const count = (side) => runs.reduce((sum, run) => sum + (run[side]?.length ?? 0), 0);
  const rows = runs.flatMap((run, index) =>
    run.same ? sameRows(run.same, index === 0, index === runs.length - 1) : changedRows(run),
  );
  return {
    counts: `+${number(count("added"))} −${number(count("removed"))}`,
    element: make(
      looksLikeCode(after) || looksLikeCode(before) ? "div.diff.code" : "div.diff",
      paged(rows, PAGE_OF_LINES, (row) => row()),
    ),
  };
}

/** Each row is a function that makes it, as a long diff is shown a page at a time. */
function sameRows(lines, isFirst, isLast) {
  const row = (line) => make("div", line);
  const head = isFirst ? 0 : CONTEXT_LINES;
  const tail = lines.length - (isLast ? 0 : CONTEXT_LINES);
  const rows = lines.map((line) => () => row(line));
  if (tail - head < 3) return rows;
  const gap = () => {
    const open = () => unfold(more, paged(lines.slice(head, tail), PAGE_OF_LINES, row));
    const more = button(".link.gap", open, plural(tail - head, "unchanged line"));
    return more;
  };
  return [...rows.slice(0, head), gap, ...rows.slice(tail)];
}

function changedRows({ removed, added }) {
  const rows = (name, side, own, other) =>
    own.map((line, index) => () => make(name, markWords(line, other[index], side)));
  return [...rows("del", "removed", removed, added), ...rows("ins", "added", added, removed)];
}

/** Mark the words of `line` that differ from its counterpart, if the two are much alike. */
function markWords(line, counterpart, side) {
  if (!counterpart) return [line];
  const pair = side === "removed" ? [line, counterpart] : [counterpart, line];
  const runs = diff(...pair.map((text) => text.match(/[\p{L}\p{N}_]+\s*|[^]/gu) ?? []));
  const kept = runs.flatMap((run) => run.same ?? []).join("");
  if (2 * kept.trim().length < Math.min(...pair.map((text) => text.trim().length))) return [line];
  return runs.map((run) =>
    run.same ? run.same.join("") : run[side].length > 0 && make("b", run[side].join("")),
  );
}
