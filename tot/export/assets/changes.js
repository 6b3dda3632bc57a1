// A node that is a new version of a text: what it changed, and the feedback before and after.

async function changeSections(panel, item, detail) {
  const { run } = panel;
  const parent = run.parents[item];
  const bases = [parent, ...(run.sources[item] ?? []).filter((source) => source !== parent)];
  const olds = await Promise.all(bases.slice(0, 2).map((base) => run.details.get(base)));
  const against = (old, index) => {
    const base = bases[index];
    const before = base ? old.text : old.state.text; // the root's thought is the run's title
    if (!before?.trim()) return null;
    const { counts, element } = diffView(before, detail.text);
    const value = run.values[base] && ` (${run.values[base]})`;
    const name = button(".link", () => panel.onSelect(base), base ? `node ${base}` : "the start");
    return section(
      index ? "Against its other source" : "What changed",
      make("p.quiet", `${counts} lines, against `, name, value),
      element,
    );
  };
  const feedback = (title, { verdicts }) =>
    verdicts.length > 0 &&
    section(
      title,
      verdicts.map(({ text }) => panel.text(text.includes("\n") ? "pre" : "p.note", text)),
    );
  return [
    ...olds.map(against),
    feedback("Feedback on it", detail),
    feedback("Feedback on its parent", olds[0]),
    section(null, copyHeading(make("h2", "Whole text"), detail.text), prose(panel, detail.text)),
  ];
}
