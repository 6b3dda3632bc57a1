// The side panel's three views: the run, one node, and what a search found.

const PAGE_OF_ENTRIES = 100;
const WHY_DROPPED = {
  outranked: "Other nodes ranked higher, and the search kept only those.",
  threshold: "Its score was below the strategy's threshold.",
  rejected: "It is a finished state, and the task's check rejected it.",
  depth: "It reached the depth limit unfinished.",
  failed: "The call to expand it failed.",
};
const KEYS = {
  "← ↑ ↓ →": "Move in the tree",
  Space: "Fold or unfold",
  F: "Fold or unfold all",
  "+ - 0": "Zoom in, out, to fit",
  "[ ] P": "Step back, on, replay",
  "/ N": "Search, next found",
};

const section = (title, ...children) => make("section", title && make("h2", title), ...children);
const tag = (style, ...children) => make(`span.tag${style}`, ...children);
const facts = (pairs) =>
  make(
    "dl",
    ...Object.entries(pairs).map(([name, value]) => value && [make("dt", name), make("dd", value)]),
  );

class Panel {
  constructor(run, onSelect) {
    Object.assign(this, { run, onSelect, pattern: null, turn: 0 });
  }

  /** Show a view once it is built, unless another was asked for meanwhile. */
  async show(tab, build) {
    const turn = ++this.turn;
    const sections = await build();
    if (turn !== this.turn) return;
    this.tab = tab;
    for (const each of document.querySelectorAll("nav button"))
      each.ariaPressed = each.id === `tab-${tab}`;
    const panel = byId("panel");
    const hadFocus = panel.contains(document.activeElement);
    panel.replaceChildren(...sections.filter(Boolean));
    panel.scrollTop = 0;
    if (hadFocus) panel.focus();
    panel.querySelector(".bad.sought, mark")?.scrollIntoView({ block: "nearest" });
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
    return this.text(text.length <= 80 && !text.includes("\n") ? "p.lead" : "p", text);
  }

  link(item) {
    return button(".link", () => this.onSelect(item), this.run.labels[item] || `node ${item}`);
  }

  entry(item, below) {
    const { labels, end } = this.run;
    const words = make("span", make("bdi", this.marked(labels[item])), below);
    return button(
      ".entry",
      () => this.onSelect(item),
      icon(end.kind(item)),
      words,
      make("span.quiet", end.score(item)),
    );
  }

  /** A long list, a page at a time. `render` may be async. */
  async paged(values, size, render) {
    const parts = await Promise.all(values.slice(0, size).map(render));
    const rest = values.slice(size);
    if (!rest.length) return parts;
    const more = button(
      ".link",
      async () => more.replaceWith(...(await this.paged(rest, size, render))),
      `Show more (${number(rest.length)} left)`,
    );
    return [...parts, more];
  }

  /** A state as its task draws it. What differs from `before`, its parent's, stands out. */
  drawing({ text, grid, sections }, before) {
    if (grid) {
      const cell = (value, row, column) => {
        if (value === "#") return make("td.block");
        const changed = before?.grid && before.grid[row]?.[column] !== value;
        return make(changed ? "td.changed" : "td", value);
      };
      const rows = grid.map((cells, row) =>
        make(
          "tr",
          cells.map((value, column) => cell(value, row, column)),
        ),
      );
      return make(
        "div.scrolls",
        make(grid[0]?.length > 9 ? "table.grid.dense" : "table.grid", rows),
      );
    }
    if (!sections) return text.trim() && this.text("pre", text);
    const old = new Map(before?.sections);
    const part = ([title, body]) =>
      make(
        before && old.get(title) !== body ? "div.changed" : "div",
        make("h3", title),
        this.text(/ [|=] |\t| {2}/.test(body) ? "pre" : "p.body", body), // tables and code need even columns
      );
    return sections.length > 0 && make("div.box", sections.map(part));
  }

  async runView() {
    const { summary, path } = this.run;
    const { answer, state } = summary;
    const drawing = !("text" in state) && this.drawing(state);
    const bare = (text) => text.replace(/[\s_]/g, "");
    const isDrawn = state.grid && answer !== null && bare(drawingText(state)) === bare(answer);
    const steps = await this.paged(path.slice(1), PAGE_OF_ENTRIES, (item) => this.entry(item));
    const keys = Object.entries(KEYS).map(([names, use]) => [
      make(
        "dt.row",
        names.split(" ").map((name) => make("kbd", name)),
      ),
      make("dd.quiet", use),
    ]);
    const help = section("Keys", make("dl", ...keys));
    help.classList.add("keys");
    return [
      section(
        "Answer",
        answer === null ? make("p.lead", "None found") : isDrawn ? drawing : this.prose(answer),
        summary.verified && make("p.quiet", "Verified by code."),
        answer !== null &&
          !summary.pathIsAnswer &&
          make("p.quiet", "The task put it together; it is not a path of the tree."),
      ),
      steps.length > 0 && section(pathName(summary), make("div", steps)),
      drawing && !isDrawn && section("Last state", drawing),
      section("Totals", ...this.totals(summary.totals)),
      summary.notes.length > 0 &&
        section(
          "Notes",
          summary.notes.map((note) => this.text("p", note)),
        ),
      section("Settings", facts(summary.settings)),
      help,
    ];
  }

  totals(totals) {
    const names = { generate: "Generate", evaluate: "Evaluate", total: "Total", billed: "Billed" };
    const row = ([name, { calls, sent, received, exactCost }]) =>
      make(
        `tr.${name}`,
        make("th", names[name]),
        [number(calls), number(sent), number(received), exactCost ?? "unknown"].map((value) =>
          make("td", value),
        ),
      );
    const head = make(
      "tr",
      ["", "Calls", "Tokens in", "Out", "Cost"].map((name) => make("th", name)),
    );
    const remarks = [
      totals.billed.calls < totals.total.calls && "Billed leaves out replies from the cache.",
      totals.total.estimated && "Some token counts are estimates.",
    ]
      .filter(Boolean)
      .join(" ");
    const table = make("table.totals", head, Object.entries(totals).map(row));
    return [make("div.scrolls", table), remarks && make("p.quiet", remarks)];
  }

  async nodeView(item) {
    if (item === NONE)
      return [make("p.quiet", "Click a node to see its state, its score and the calls behind it.")];
    const run = this.run;
    const detail = await run.details.get(item);
    const parent = item ? await run.details.get(run.parents[item]) : null;
    const twin = run.twin(item);
    const kind = run.end.kind(item);
    const reason = kind === "dropped" && run.end.reason(item);
    const drawing = detail.state.text !== detail.text && this.drawing(detail.state, parent?.state);
    const merges = run.twins.flatMap((node, index) =>
      node === item ? [run.parents[run.nodeCount + index]] : [],
    );
    const others = [...new Set(merges)].filter((other) => other !== run.parents[item]);
    return [
      section(
        null,
        make(
          "div.row",
          tag(
            run.onPath.has(item) ? ".good" : "",
            icon(kind),
            KIND_WORDS[kind],
            reason && `: ${run.reasons[reason]}`,
          ),
          run.verified.has(item) && tag(".good", "Verified"),
          make("span.quiet", `${twin === NONE ? `Node ${item} · ` : ""}depth ${run.depths[item]}`),
        ),
        this.prose(detail.text || run.labels[item] || "(no text)"),
        reason && make("p.quiet", WHY_DROPPED[reason]),
        facts({
          Score: run.end.score(item) || (run.end.judged[item] ? "no verdict" : ""),
          Verdicts:
            detail.verdicts?.length > 0 &&
            make(
              "div.row.verdicts",
              tally(detail.verdicts).map((each) => make("span", each)),
            ),
          Prior: detail.prior,
          Spent:
            detail.tokens > 0 &&
            `${plural(detail.tokens, "token")} · ${detail.cost ?? "cost unknown"}`,
          "Same state as": twin !== NONE && this.link(twin),
          From: item > 0 && this.link(run.parents[item]),
          "Also from":
            others.length > 0 &&
            (await this.paged(others, 5, (other) => make("div", this.link(other)))),
        }),
      ),
      drawing && section("State", drawing),
      ...(await callSections(this, detail, parent)),
    ];
  }

  async foundView(found) {
    if (!found.size)
      return [make("p.quiet", "No thought, state, prompt or reply holds that text.")];
    const excerpt = ({ where, text }) => {
      const at = text.search(this.pattern);
      const start = Math.max(0, at - 24);
      if (where === "Thought" && at < 60) return null;
      return make(
        "small",
        `${where}: ${start ? "…" : ""}`,
        this.marked(text.slice(start, at + 70)),
      );
    };
    const entry = ([item, match]) => this.entry(item, match && excerpt(match));
    return [make("div", await this.paged([...found], PAGE_OF_ENTRIES, entry))];
  }
}

function pathName(summary) {
  return summary.pathIsAnswer ? "Answer's path" : "Best path";
}

/** ["sure", "sure", "likely"] becomes ["sure ×2", "likely"]. */
function tally(verdicts) {
  const counts = new Map();
  for (const verdict of verdicts) counts.set(verdict, (counts.get(verdict) ?? 0) + 1);
  return [...counts].map(([verdict, count]) => (count > 1 ? `${verdict} ×${count}` : verdict));
}
