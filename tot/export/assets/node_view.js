// The panel's Node tab: one item, why it was kept or dropped, and the calls behind it.

const LINKS_SHOWN = 5;
const WHY_MERGED = {
  text: "It reached a state that the tree already had, and that node stands for both.",
  rival: null,
};

/** During a replay, the item as it is at `moment` comes first, and then how it ended. */
async function nodeView(panel, item, moment, soughtCall) {
  if (item === NONE)
    return [make("p.quiet", "Click a node to see its state, its score and the calls behind it.")];
  const { run } = panel;
  const detail = await run.details.get(item);
  const parent = item ? await run.details.get(run.parents[item]) : null;
  const thought = panel.prose(detail.text || run.labels[item] || "(no text)");
  thought.classList.add("thought");
  const drawing =
    detail.state.text !== detail.text && drawState(panel, detail.state, parent?.state);
  const outcome = [panel.reason(detail.why ?? WHY_MERGED), nodeFacts(panel, item, detail)];
  const top = moment.isEnd
    ? [
        section(null, statusRow(item, moment), thought, outcome),
        drawing && section("State", drawing),
      ]
    : [
        section(null, statusRow(item, moment), thought, drawing),
        section("How it ended", make("p", statusTag(item, run.end)), outcome),
      ];
  return [...top, ...(await callSections(panel, item, detail, parent, soughtCall))];
}

function statusTag(item, moment) {
  const isGood = moment.isEnd && !moment.run.summary.pieces && moment.run.onPath.has(item);
  return tag(isGood ? ".good" : "", icon(moment.kind(item)), moment.status(item));
}

function statusRow(item, moment) {
  const { run, isEnd } = moment;
  const score = !isEnd && moment.score(item);
  const place = [
    run.twin(item) === NONE && `Node ${item}`,
    `depth ${run.depths[item]}`,
    score && `score ${score}`,
  ];
  return make(
    "div.row",
    statusTag(item, moment),
    isEnd && run.verified.has(item) && tag(".good", "Verified"),
    isEnd && run.summary.pieces && run.highlighted.has(item) && tag(".good", run.pathName),
    make("span.quiet", place.filter(Boolean).join(" · ")),
  );
}

function nodeFacts(panel, item, detail) {
  const { run } = panel;
  const twin = run.twin(item);
  const links = (items) =>
    items.length > 0 &&
    paged([...new Set(items)], LINKS_SHOWN, (other) => make("div", panel.link(other)));
  const merges = run.twins.flatMap((node, index) =>
    node === item ? [run.parents[run.nodeCount + index]] : [],
  );
  const uses = Object.keys(run.sources).filter((other) => run.sources[other].includes(item));
  const verdicts = detail.verdicts?.map((verdict) => verdictChip(panel, item, detail, verdict));
  return facts({
    Score: run.end.score(item) || (run.end.judged[item] ? "no verdict" : ""),
    Verdicts: verdicts?.length > 0 && make("div.row.verdicts", verdicts),
    Prior: detail.prior,
    Spent:
      detail.tokens > 0 && `${plural(detail.tokens, "token")} · ${detail.cost ?? "cost unknown"}`,
    "Same state as": twin !== NONE && panel.link(twin),
    From: item > 0 && panel.link(run.parents[item]),
    "Also from": links(merges.filter((other) => other !== run.parents[item])),
    Combines: links(run.sources[item] ?? []),
    "Combined into": links(uses.map(Number)),
  });
}

/** A verdict links to the call that it was read from, which may be an earlier node's. */
function verdictChip(panel, item, detail, { text, count, origin }) {
  const words = count > 1 ? `${text} ×${count}` : text;
  if (!origin) return panel.text(text.includes("\n") ? "span.long" : "span", words);
  const isOwn = detail.calls.includes(origin.call);
  const chip = button(
    ".link",
    () => panel.onSelect(isOwn ? item : origin.item, origin.call),
    panel.marked(words),
    !isOwn && make("span.quiet", " reused"),
  );
  return Object.assign(chip, { title: "Show the call that gave this verdict" });
}
