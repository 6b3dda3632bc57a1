// The page's header and legend.

const ENDINGS = {
  solved: "Solved",
  exhausted: "Nothing left to try",
  budget: "Budget spent",
  interrupted: "Interrupted",
};
const TROUBLE_WORDS = {
  candidate: "failed candidate",
  unparsed: "unparsed",
  failed: "failed",
  truncated: "cut off",
  empty: "empty",
  tool: "failed tool call",
  unknown: "unknown outcome",
};

/** `onTrouble(chip, items)` is called when a count of bad replies is pressed. */
function showHeader(run, onTrouble) {
  const { summary, nodeCount, troubles } = run;
  const { calls, sent, received, cost, estimated } = summary.totals.total;
  const about = estimated ? "~" : "";
  const figures = [
    plural(nodeCount, "node"),
    plural(calls, "call"),
    ...(run.actions.length ? [plural(run.actions.length, "action")] : []),
    about + plural(sent + received, "token"),
    cost === null ? "cost unknown" : about + cost,
    summary.settings.Model,
  ];
  const ending = make(
    summary.stopReason === "solved" ? "b.good" : "b",
    summary.error ? "Interrupted by an error" : ENDINGS[summary.stopReason],
  );
  byId("facts").append(ending, ...figures.flatMap((figure) => [" · ", make("span", figure)]));
  byId("title").title = summary.title;
  byId("legend-path").append(run.pathName);
  byId("legend-path").hidden = !run.highlighted.size;
  const occurs = {
    final: run.final.size,
    dropped: run.eventKinds.includes("D"),
    merged: run.twins.length,
    action: run.actions.length,
    combined: Object.keys(run.sources).length,
  };
  for (const [kind, isUsed] of Object.entries(occurs))
    byId("legend").querySelector(`[data-icon=${kind}]`).hidden = !isUsed;
  for (const [trouble, { count, items }] of Object.entries(troubles)) {
    const name = TROUBLE_WORDS[trouble];
    const words = ["candidate", "tool", "unknown"].includes(trouble)
      ? plural(count, name)
      : `${number(count)} ${name}`;
    const chip = button(".tag.warn", () => onTrouble(chip, items), icon("trouble"), words);
    Object.assign(chip, { id: `show-${trouble}`, title: "Find these", ariaPressed: false });
    byId("troubles").append(chip);
  }
  for (const element of document.querySelectorAll("[data-icon]"))
    element.prepend(icon(element.dataset.icon));
}
