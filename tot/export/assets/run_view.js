// The panel's Run tab: the answer and why it won, notes, totals and settings.

const NOTES_SHOWN = 3;
const TOTAL_NAMES = {
  generate: "Generate",
  evaluate: "Evaluate",
  total: "Total",
  billed: "Billed",
};
const KEYS = {
  "← ↑ ↓ →": "Move in the tree",
  Enter: "Go to the panel",
  Esc: "Back to Run, then to the tree",
  Space: "Fold or unfold",
  F: "Fold or unfold all",
  "+ - 0": "Zoom in, out, to fit",
  "[ ] P": "Step back, on, replay",
  "< >": "Slower, faster",
  "/ N": "Search, next found",
  W: "Enlarge the panel",
};

async function runView(panel) {
  const { run } = panel;
  const { answer, state, why, totals, settings } = run.summary;
  const [vote, curve] = await Promise.all([run.vote, run.curve]);
  const drawing = !("text" in state) && drawState(panel, state);
  const bare = (text) => text.replace(/[\s_]/g, "");
  const isDrawn = state.grid && answer !== null && bare(drawingText(state)) === bare(answer);
  const steps = vote && run.path.length < 3 ? [] : pathEntries(panel); // a sample is no path
  const outcome =
    answer === null
      ? [
          notesSection(panel),
          section("Answer", make("p.lead", "None found"), panel.reason(why)),
          actionsSection(panel),
        ]
      : [
          section(
            null,
            copyHeading(make("h2", "Answer"), answer),
            isDrawn ? drawing : prose(panel, answer),
            panel.reason(why),
          ),
          actionsSection(panel),
          notesSection(panel),
        ];
  return [
    errorSection(panel),
    ...curveSections(panel, curve),
    ...outcome,
    ...voteSections(panel, vote),
    steps.length > 0 && section(run.pathName, make("div", steps)),
    drawing && !isDrawn && section("Last state", drawing),
    totalsSection(totals),
    section("Settings", facts(settings)),
    keysSection(),
  ];
}

function errorSection(panel) {
  const { error } = panel.run.summary;
  return error && section(null, panel.text("p.note.error", error));
}

function notesSection(panel) {
  const { notes } = panel.run.summary;
  const size = panel.pattern ? Infinity : NOTES_SHOWN; // a search may match any note
  return (
    notes.length > 0 &&
    section(
      "Notes",
      paged(notes, size, (note) => panel.text("p.note", note)),
    )
  );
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
