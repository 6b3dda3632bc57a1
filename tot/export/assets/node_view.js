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
  const why = panel.reason(detail.why ?? WHY_MERGED);
  const about = nodeFacts(panel, item, detail);
  const status = statusRow(item, moment);
  const drawing = stateOf(panel, detail, parent);
  let top;
  if (detail.change) {
    const changes = await changeSections(panel, item, detail);
    top = [section(null, status, why), ...changes, section(null, about)];
  } else if (moment.isEnd) {
    const thought = thoughtOf(panel, item, detail);
    // What came of a sample or a step matters more than its wording, which may be long.
    const parts = item in run.captions ? [why, thought] : [thought, why];
    top = [
      section(null, status, ...parts),
      detail.step && stepVoteSection(panel, item, detail.step),
      fieldsSection(panel, item, await run.vote),
      section(null, about),
    ];
  } else {
    // A grid comes first, where a thought of another length cannot move it.
    const parts = [thoughtOf(panel, item, detail), drawing];
    top = [
      section(null, status, ...(detail.state.grid ? parts.reverse() : parts)),
      section("How it ended", make("p", statusTag(item, run.end)), why, about),
    ];
  }
  const state = (moment.isEnd || detail.change) && drawing && section("State", drawing);
  return [...top, state, ...(await callSections(panel, item, detail, soughtCall))];
}

function thoughtOf(panel, item, { text, step }) {
  const thought = step?.calls.length
    ? panel.text("pre", text)
    : prose(panel, text || panel.run.labels[item] || "(no text)");
  thought.classList.add("thought");
  const isProgram = item && !step && thought.matches("pre");
  return isProgram ? [copyHeading(make("h2", "Thought"), text), thought] : thought;
}

/** The state, without what only repeats the thought. */
function stateOf(panel, { text, state, change }, parent) {
  if (state.text === text) return null;
  const isShown = change || looksLikeCode(text);
  const sections = state.sections?.filter(([, body]) => !isShown || body !== text);
  return drawState(panel, { ...state, sections }, parent?.state);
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
    score && `${item in run.values ? "value" : "score"} ${score}`,
  ];
  return make(
    isEnd ? "div.row.status" : "div.row.status.steady",
    statusTag(item, moment),
    isEnd && captionOf(run, item, "span.tag"),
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
    [item in run.values ? "Value" : "Score"]:
      run.end.score(item) || (run.end.judged[item] ? "no verdict" : ""),
    Verdicts: verdicts?.length > 0 && !detail.change && make("div.row.verdicts", verdicts),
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
