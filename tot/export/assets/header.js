// The page's header and legend.

const ENDINGS = {
  solved: "Solved",
  exhausted: "Nothing left to try",
  budget: "Budget spent",
  interrupted: "Interrupted",
};
const TROUBLE_WORDS = {
  unparsed: "unparsed",
  failed: "failed",
  truncated: "cut off",
  empty: "empty",
};

/** `onTrouble(chip, items)` is called when a count of bad replies is pressed. */
function showHeader(run, onTrouble) {
  const { summary, nodeCount, troubled } = run;
  const { calls, sent, received, cost, estimated } = summary.totals.total;
  const about = estimated ? "~" : "";
  const figures = [
    plural(nodeCount, "node"),
    plural(calls, "call"),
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
  const occurs = {
    final: run.final.size,
    dropped: run.eventKinds.includes("D"),
    merged: run.twins.length,
    combined: Object.keys(run.sources).length,
  };
  for (const [kind, isUsed] of Object.entries(occurs))
    byId("legend").querySelector(`[data-icon=${kind}]`).hidden = !isUsed;
  for (const [trouble, items] of Object.entries(troubled)) {
    const words = `${number(summary.troubles[trouble])} ${TROUBLE_WORDS[trouble]}`;
    const chip = button(".tag.warn", () => onTrouble(chip, items), icon("trouble"), words);
    Object.assign(chip, { id: `show-${trouble}`, title: "Find these replies", ariaPressed: false });
    byId("troubles").append(chip);
  }
  for (const element of document.querySelectorAll("[data-icon]"))
    element.prepend(icon(element.dataset.icon));
}
