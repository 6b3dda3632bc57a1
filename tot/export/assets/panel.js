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
  const parts = values.slice(start, end).flatMap((value, index) => render(value, start + index));
  if (end >= values.length) return parts;
  const more = button(
    ".link.more",
    () => unfold(more, paged(values, size, render, end)),
    `Show more (${number(values.length - end)} left)`,
  );
  return [...parts, more];
}

/** Put `parts` in a button's place. The keyboard goes on from the first of them. */
function unfold(control, parts) {
  const hadFocus = document.activeElement === control;
  control.replaceWith(...parts);
  if (!hadFocus) return;
  const first = parts[0].querySelector(":scope > summary") ?? parts[0];
  if (first.tabIndex < 0) first.tabIndex = -1;
  first.focus({ preventScroll: true });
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
    const hadFocus = element.contains(document.activeElement);
    const place = { scrollTop: element.scrollTop, focus: hadFocus ? document.activeElement : null };
    if (kept.has(this.tab)) Object.assign(kept.get(this.tab), place);
    this.tab = tab;
    for (const each of document.querySelectorAll("[id^=tab-]"))
      each.ariaPressed = each.id === `tab-${tab}`;
    element.replaceChildren(...sections);
    element.scrollTop = kept.get(tab)?.scrollTop ?? 0;
    if (hadFocus) (kept.get(tab)?.focus ?? element).focus({ preventScroll: true });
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

  link(item) {
    return button(".link", () => this.onSelect(item), this.run.labels[item] || `node ${item}`);
  }

  /** A reason, with a link to the node that it compares with. */
  reason({ text, rival }) {
    const compared = rival !== null && make("p.quiet.rival", "Compared with ", this.link(rival));
    return text && make("div.reason", make("h2", "Why"), this.text("p.why", text), compared);
  }

  /** A row of a list that leads to an item. */
  entry(item, options = {}) {
    const { run } = this;
    const { label = run.labels[item], aside = run.end.score(item), onClick } = options;
    const below = options.below ?? captionOf(run, item, "span.caption");
    return button(
      ".entry",
      onClick ?? (() => this.onSelect(item)),
      icon(run.end.kind(item)),
      make("span", make("bdi", this.marked(label)), below),
      make("span.quiet", aside),
    );
  }
}
