// The panel's Found tab: the hits of a search, or the nodes with one kind of trouble.

class Found {
  /** `onVisit(item)` shows a hit's item, or the run's summary for NONE. */
  constructor(panel, hits, onVisit) {
    Object.assign(this, { panel, hits, onVisit, index: NONE });
    this.list = make("div");
    this.listFrom(0);
    this.label();
  }

  /** Only one page is built, however far down the list it lies. */
  listFrom(start) {
    const back = () => {
      this.listFrom(start - PAGE_OF_ENTRIES);
      this.entries[start - 1].focus();
    };
    this.entries = [];
    const rows = paged(this.hits, PAGE_OF_ENTRIES, (hit, index) => this.entry(hit, index), start);
    if (start) rows.unshift(button(".link", back, `Show earlier (${number(start)} above)`));
    this.list.replaceChildren(...rows);
  }

  view() {
    return [this.hits.length ? this.list : make("p.quiet", "Nothing in this run holds that text.")];
  }

  /** Go to the next hit, or with -1 to the one before. */
  step(direction) {
    const { length } = this.hits;
    const from = this.index === NONE && direction < 0 ? 0 : this.index;
    if (length) this.visit((from + direction + length) % length);
  }

  visit(index) {
    if (!this.entries[index]) this.listFrom(index - (index % PAGE_OF_ENTRIES));
    this.entries[this.index]?.removeAttribute("aria-current");
    this.index = index;
    this.entries[index].ariaCurrent = true;
    this.label();
    this.onVisit(this.hits[index].item);
  }

  showPlace() {
    this.entries[this.index]?.scrollIntoView({ block: "nearest" });
  }

  label() {
    const place = this.index === NONE ? "" : `${number(this.index + 1)} of `;
    byId("tab-found").textContent = `Found ${place}${number(this.hits.length)}`;
  }

  entry(hit, index) {
    const onClick = () => this.visit(index);
    const below = hit.text && this.excerpt(hit);
    return (this.entries[index] =
      hit.item === NONE
        ? button(".entry", onClick, icon("search"), make("span", "The run", below))
        : this.panel.entry(hit.item, { below, onClick }));
  }

  excerpt({ where, text }) {
    const at = text.search(this.panel.pattern);
    const start = Math.max(0, at - 24);
    if (where === "Thought" && at < 60) return null; // the entry's own label shows it
    const words = this.panel.marked(text.slice(start, at + 70));
    return make("small", `${where}: ${start ? "…" : ""}`, words);
  }
}
