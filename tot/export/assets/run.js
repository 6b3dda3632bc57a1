// The run, as page_data.py describes it. An item is a node, or a thought merged into its twin node.

const NONE = -1;
const KIND_WORDS = {
  answer: "Answer",
  final: "Finished",
  expanded: "Expanded",
  open: "Unexpanded",
  dropped: "Pruned",
  merged: "Merged",
};

function unzip(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}

/** Return a function that unpacks a chunk, with its values from the table of saved/sharing.py. */
function unpacker(packedTable) {
  let reading;
  const readTable = async () => {
    const texts = [];
    const copy = ([row, start, count]) => texts[row].slice(start, start + count);
    for (const pieces of JSON.parse(await unzip(packedTable)))
      texts.push(pieces.map((piece) => (Array.isArray(piece) ? copy(piece) : piece)).join(""));
    return (_, value) => (value?.$shared === undefined ? value : JSON.parse(texts[value.$shared]));
  };
  return async (chunk) =>
    JSON.parse(await unzip(chunk), packedTable && (await (reading ??= readTable())));
}

/** A list in gzipped chunks, each unpacked when first needed. */
class PackedList {
  constructor(chunks, size, unpack) {
    this.chunks = chunks;
    this.size = size;
    this.unpack = unpack;
    this.unpacked = [];
  }

  chunk(index) {
    return (this.unpacked[index] ??= this.unpack(this.chunks[index]));
  }

  async get(index) {
    return (await this.chunk(Math.floor(index / this.size)))[index % this.size];
  }

  async all() {
    return (await Promise.all(this.chunks.map((_, index) => this.chunk(index)))).flat();
  }
}

/** The tree after the first `step` events. */
class Moment {
  constructor(run, step) {
    this.run = run;
    this.step = step;
    this.present = new Uint8Array(run.size);
    this.expanded = new Uint8Array(run.size);
    this.judged = new Uint8Array(run.size);
    this.scores = new Float64Array(run.size).fill(NONE);
    this.drops = new Int8Array(run.size).fill(NONE);
    this.present[0] = 1;
    const { eventKinds, eventItems, eventValues } = run;
    for (let index = 0; index < step; index++) {
      const item = eventItems[index];
      switch (eventKinds[index]) {
        case "A":
        case "M":
          this.present[item] = 1;
          break;
        case "E":
          this.expanded[item] = 1;
          break;
        case "S":
          this.judged[item] = 1;
          this.scores[item] = eventValues[index];
          break;
        case "D":
          this.drops[item] = eventValues[index];
          break;
        case "R":
          this.drops[item] = NONE;
          break;
      }
    }
    this.isEnd = step === run.steps;
    if (this.isEnd) this.present.fill(1);
  }

  /** What an item is at this moment; the names are those of the icons and the cards' classes. */
  kind(item) {
    const run = this.run;
    if (run.twin(item) !== NONE) return "merged";
    if (this.isEnd && item === run.best && run.pathIsAnswer) return "answer";
    if (this.drops[item] !== NONE) return "dropped";
    if (run.final.has(item)) return "final";
    return this.expanded[item] ? "expanded" : "open";
  }

  /** The score, or the value in the user's own units where there is one. */
  score(item) {
    if (this.judged[item] && item in this.run.values) return this.run.values[item];
    return this.scores[item] === NONE ? "" : this.scores[item].toFixed(2);
  }

  /** An item's kind in words, with the reason if it is pruned. */
  status(item) {
    const { reasons, reasonNames } = this.run;
    const kind = this.kind(item);
    const reason = kind === "dropped" ? `: ${reasons[reasonNames[this.drops[item]]]}` : "";
    return KIND_WORDS[kind] + reason;
  }
}

class Run {
  constructor(data) {
    Object.assign(this, data);
    this.size = data.parents.length;
    this.nodeCount = this.size - data.twins.length;
    this.steps = data.eventKinds.length;
    this.reasonNames = Object.keys(data.reasons);
    this.final = new Set(data.final);
    this.verified = new Set(data.verified);
    this.inTrouble = new Set(Object.values(data.troubles).flatMap(({ items }) => items));
    const unpack = unpacker(data.shared);
    this.details = new PackedList(data.details, data.chunk, unpack);
    this.calls = new PackedList(data.calls, data.chunk, unpack);
    this.vote = data.vote && unpack(data.vote);
    this.curve = data.curve && unpack(data.curve);
    this.labels[0] = "Start";
    this.path = this.lineage(this.best);
    this.onPath = new Set(this.path);
    const { answer, pieces } = data.summary;
    this.pathIsAnswer = answer !== null && !pieces;
    // An answer that was put together is no branch, so its pieces are highlighted instead.
    this.highlighted = pieces ? new Set(pieces.map((piece) => piece.item)) : this.onPath;
    this.pathName = pieces ? "In the answer" : answer === null ? "Best path" : "Answer's path";
    this.end = new Moment(this, this.steps);

    // A parent always comes before its children.
    this.depths = new Int32Array(this.size);
    this.below = new Int32Array(this.size);
    this.offspring = [];
    for (let item = 1; item < this.size; item++) {
      this.depths[item] = this.depths[this.parents[item]] + 1;
      (this.offspring[this.parents[item]] ??= []).push(item);
    }
    for (let item = this.size - 1; item > 0; item--)
      this.below[this.parents[item]] += this.below[item] + 1;
    this.sorted = new Uint8Array(this.size);
  }

  twin(item) {
    return item < this.nodeCount ? NONE : this.twins[item - this.nodeCount];
  }

  /** The items from the root down to `item`. */
  lineage(item) {
    const items = [];
    for (; item !== NONE; item = this.parents[item]) items.push(item);
    return items.reverse();
  }

  /** An item's children: the path's first, then the best. */
  children(item) {
    const children = this.offspring[item] ?? [];
    if (!this.sorted[item]) {
      const { scores, drops } = this.end;
      const merit = (child) =>
        this.onPath.has(child)
          ? 9
          : child >= this.nodeCount
            ? -9
            : (this.below[child] ? 4 : 0) +
              (drops[child] === NONE ? 2 : 0) +
              Math.max(scores[child], 0);
      children.sort((a, b) => merit(b) - merit(a) || a - b);
      this.sorted[item] = 1;
    }
    return children;
  }

  /** The step of the replay at which an item appears. */
  stepOf(item) {
    const isProposal = (each, index) => each === item && "AM".includes(this.eventKinds[index]);
    return this.eventItems.findIndex(isProposal) + 1 || this.steps;
  }
}
