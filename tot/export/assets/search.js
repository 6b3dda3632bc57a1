// Finding text in a run. A hit is { item, where, text }; one in the run's summary has no item.

function patternFor(query) {
  return new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
}

/**
 * Return the summary's hits, then one for each item: those in thoughts first, in prompts last.
 * If there are none, look in the page's own words, with `selected` in the Node tab.
 */
async function findHits(run, pattern, selected) {
  const [details, calls] = await Promise.all([run.details.all(), run.calls.all()]);
  const first = (where, ...texts) => {
    const text = texts.flat(2).find((each) => each && pattern.test(each));
    return text && { where, text };
  };
  const inReply = (reply) =>
    first("Reply", reply.text) ??
    first("Tool call", reply.toolCalls, reply.brokenToolCalls) ??
    first("Reasoning", reply.reasoning) ??
    first("Reply", problemsOf(reply), ...reply.readings.map((reading) => reading.text));
  const inReplies = calls.map(
    (call) => first("Error", call.error) ?? call.replies.map(inReply).find(Boolean),
  );
  const inPrompts = calls.map(
    (call) =>
      first("Prompt", call.prompt, call.system, call.prefill) ??
      first("Conversation", ...call.turns.map((turn) => [turn.text, turn.toolCalls])) ??
      first("Tools", call.tools) ??
      first("Model", call.model, call.cached && "cached"),
  );
  const among = (hits, detail) => hits[detail.calls?.find((call) => hits[call])];
  const looks = [
    (detail) => first("Thought", detail.text),
    (detail) => first("State", drawingText(detail.state)),
    (detail) =>
      first(
        "Verdict",
        detail.verdicts?.map((verdict) => verdict.text),
      ),
    (_, item) => first("Card", run.captions[item]?.[0], run.labels[item], run.end.score(item)),
    (detail) => among(inReplies, detail),
    (detail, item) => first("Why", (detail.why ?? WHY_MERGED).text, run.end.status(item)),
    (detail) => among(inPrompts, detail),
  ];
  const byItem = new Map();
  for (const look of looks) {
    details.forEach((detail, item) => {
      const hit = !byItem.has(item) && look(detail, item);
      if (hit) byItem.set(item, { ...hit, item });
    });
  }
  const { answer, pieces, error, notes, why } = run.summary;
  const { rows = [], fields = [] } = (await run.vote) ?? {};
  const tally = [...rows, ...fields.flatMap((field) => field.rows)];
  const inSummary = [
    first(
      "Answer",
      answer,
      pieces?.map((piece) => piece.label),
    ),
    first(
      "Vote",
      fields.map((field) => field.leftOut ?? field.name),
      tally.map((row) => row.answer),
      run.vote && why.text,
    ),
    first("Gain", run.summary.gain),
    first("Header", [...byId("troubles").children].map(wordsOf), wordsOf(byId("facts"))),
    ...[error, ...notes].map((note) => first("Note", note)),
  ];
  const hits = inSummary.filter(Boolean).map((hit) => ({ ...hit, item: NONE }));
  if (hits.length || byItem.size) return [...hits, ...byItem.values()];

  const panel = new Panel(run, null);
  const shown = [
    [NONE, [...(await runView(panel)), byId("toolbar"), document.querySelector("footer")]],
    [selected, selected === NONE ? [] : await nodeView(panel, selected, run.end)],
  ];
  return shown.flatMap(([item, elements]) => {
    const hit = first("Page", elements.filter(Boolean).map(wordsOf));
    return hit ? [{ ...hit, item }] : [];
  });
}

/** An element's text, with a space where one element ends and the next begins. */
function wordsOf(element) {
  if (!element.hasChildNodes()) return element.textContent;
  const parts = [...element.childNodes].filter((child) => !child.hidden).map(wordsOf);
  return parts.join(" ").replace(/\s+/g, " ").trim();
}
