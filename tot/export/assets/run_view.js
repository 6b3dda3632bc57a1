// The panel's Run tab: notes, the answer and why it won, totals and settings.

const NOTES_SHOWN = 3;
const VOTES_SHOWN = 8;
const TOTAL_NAMES = {
  generate: "Generate",
  evaluate: "Evaluate",
  total: "Total",
  billed: "Billed",
};
const KEYS = {
  "← ↑ ↓ →": "Move in the tree",
  Space: "Fold or unfold",
  F: "Fold or unfold all",
  "+ - 0": "Zoom in, out, to fit",
  "[ ] P": "Step back, on, replay",
  "/ N": "Search, next found",
  W: "Enlarge the panel",
};

function runView(panel) {
  const { summary, pathName } = panel.run;
  const { answer, state, tally } = summary;
  const drawing = !("text" in state) && drawState(panel, state);
  const bare = (text) => text.replace(/[\s_]/g, "");
  const isDrawn = state.grid && answer !== null && bare(drawingText(state)) === bare(answer);
  const steps = pathEntries(panel);
  // A search may match any vote, so it gets them all.
  const votes = paged(tally, panel.pattern ? Infinity : VOTES_SHOWN, (each) =>
    voteRow(panel, each),
  );
  return [
    notesSection(panel),
    section(
      "Answer",
      answer === null ? make("p.lead", "None found") : isDrawn ? drawing : panel.prose(answer),
      panel.reason(summary.why),
    ),
    votes.length > 0 && section("Vote", make("div", votes)),
    steps.length > 0 && section(pathName, make("div", steps)),
    drawing && !isDrawn && section("Last state", drawing),
    totalsSection(summary.totals),
    section("Settings", facts(summary.settings)),
    keysSection(),
  ];
}

function notesSection(panel) {
  const { error, notes } = panel.run.summary;
  if (!error && !notes.length) return null;
  return section(
    "Notes",
    error && panel.text("p.note.error", error),
    paged(notes, panel.pattern ? Infinity : NOTES_SHOWN, (note) => panel.text("p.note", note)),
  );
}

function voteRow(panel, { answer, votes, share }) {
  const row = make(
    "div.vote",
    panel.text("span", answer),
    make("span.quiet", `${votes} · ${share}`),
  );
  row.style.setProperty("--share", share);
  return row;
}

/** The answer's own thoughts; with no answer, those of the most promising path. */
function pathEntries(panel) {
  const { summary, path } = panel.run;
  if (!summary.pieces) return paged(path.slice(1), PAGE_OF_ENTRIES, (item) => panel.entry(item));
  return paged(summary.pieces, PAGE_OF_ENTRIES, ({ label, item, prior }) => {
    if (item === null) return panel.text("p", label);
    const entry = panel.entry(item, { aside: prior && `prior ${prior}` });
    entry.firstChild.replaceWith(icon("answer")); // its node may have been pruned
    return entry;
  });
}

function totalsSection(totals) {
  const cells = (kind, values) => values.map((value) => make(kind, value));
  const row = ([name, { calls, sent, received, exactCost }]) =>
    make(
      `tr.${name}`,
      make("th", TOTAL_NAMES[name]),
      cells("td", [number(calls), number(sent), number(received), exactCost ?? "unknown"]),
    );
  const head = make("tr", cells("th", ["", "Calls", "Tokens in", "Out", "Cost"]));
  const remarks = [
    totals.billed.calls < totals.total.calls && "Billed leaves out replies from the cache.",
    totals.total.estimated && "Some token counts are estimates.",
  ].filter(Boolean);
  return section(
    "Totals",
    make("div.scrolls", make("table.totals", head, Object.entries(totals).map(row))),
    remarks.length > 0 && make("p.quiet", remarks.join(" ")),
  );
}

function keysSection() {
  const rows = Object.entries(KEYS).map(([names, use]) => [
    make("dt.row", ...names.split(" ").map((name) => make("kbd", name))),
    make("dd.quiet", use),
  ]);
  return make("section.keys", make("h2", "Keys"), make("dl", ...rows));
}
