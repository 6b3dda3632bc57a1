// The side panel: its tabs, and the parts that its views are made of.

const PAGE_OF_ENTRIES = 100;

const section = (title, ...children) => make("section", title && make("h2", title), ...children);
const tag = (style, ...children) => make(`span.tag${style}`, ...children);
const facts = (pairs) =>
  make(
    "dl",
    ...Object.entries(pairs).map(([name, value]) => value && [make("dt", name), make("dd", value)]),
  );

/** A long list, a page at a time. */
function paged(values, size, render, start = 0) {
  const end = start + size;
  const parts = values.slice(start, end).map((value, index) => render(value, start + index));
  if (end >= values.length) return parts;
  const more = button(
    ".link.more",
    () => more.replaceWith(...paged(values, size, render, end)),
    `Show more (${number(values.length - end)} left)`,
  );
  return [...parts, more];
}

class Panel {
  /** `onSelect(item, call)` shows an item, and perhaps one of its calls. */
  constructor(run, onSelect) {
    Object.assign(this, { run, onSelect, pattern: null, seeksTrouble: false, turn: 0 });
    this.element = byId("panel");
    this.kept = new Map();
  }

  /** Show a view once it is built, unless another was asked for meanwhile. */
  async show(tab, build) {
    const { element, kept } = this;
    const turn = ++this.turn;
    const sections = kept.get(tab)?.sections ?? (await build()).filter(Boolean);
    if (turn !== this.turn) return;
    if (kept.has(this.tab)) kept.get(this.tab).scrollTop = element.scrollTop;
    this.tab = tab;
    for (const each of document.querySelectorAll("[id^=tab-]"))
      each.ariaPressed = each.id === `tab-${tab}`;
    const hadFocus = element.contains(document.activeElement);
    element.replaceChildren(...sections);
    element.scrollTop = kept.get(tab)?.scrollTop ?? 0;
    if (hadFocus) element.focus();
    if (kept.has(tab)) return;
    // The lists are kept as they are, so that coming back to one finds the same place.
    if (tab !== "node") kept.set(tab, { sections, scrollTop: 0 });
    const sought = element.querySelector(".sought") ?? element.querySelector("mark");
    sought?.scrollIntoView({ block: "nearest" });
  }

  /** Mark `pattern`, or the replies that went wrong, in the views from now on. */
  seek(pattern, seeksTrouble) {
    Object.assign(this, { pattern, seeksTrouble });
    this.kept.clear();
  }

  /** Text with what was searched for marked. */
  marked(text) {
    if (!this.pattern) return [text];
    return text.split(this.pattern).map((part, index) => (index % 2 ? make("mark", part) : part));
  }

  text(selector, text) {
    return make(`${selector}.text`, this.marked(text));
  }

  prose(text) {
    if (/\n( {4}|\t)/.test(text)) return this.text("pre", text); // indented, as code is
    return this.text(text.length <= 80 && !text.includes("\n") ? "p.lead" : "p", text);
  }

  link(item) {
    return button(".link", () => this.onSelect(item), this.run.labels[item] || `node ${item}`);
  }

  /** A reason, with a link to the node that it compares with. */
  reason({ text, rival }) {
    const compared = rival !== null && make("p.quiet.rival", "Compared with ", this.link(rival));
    return text && make("div.reason", make("h2", "Why"), this.text("p.why", text), compared);
  }

  /** A row of a list that leads to an item. */
  entry(item, { below, aside = this.run.end.score(item), onClick } = {}) {
    const { labels, end } = this.run;
    return button(
      ".entry",
      onClick ?? (() => this.onSelect(item)),
      icon(end.kind(item)),
      make("span", make("bdi", this.marked(labels[item])), below),
      make("span.quiet", aside),
    );
  }
}
