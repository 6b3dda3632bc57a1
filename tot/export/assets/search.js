// Finding text in a run. A hit is { item, where, text }; one in the run's summary has no item.

function patternFor(query) {
  return new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
}

/** Return the summary's hits, then one for each item: those in thoughts first, in prompts last. */
async function findHits(run, pattern) {
  const [details, calls] = await Promise.all([run.details.all(), run.calls.all()]);
  const first = (where, ...texts) => {
    const text = texts.flat(2).find((each) => each && pattern.test(each));
    return text && { where, text };
  };
  const inReply = (reply) =>
    first("Reply", reply.text) ??
    first("Tool call", reply.toolCalls, reply.brokenToolCalls) ??
    first("Reasoning", reply.reasoning);
  const inReplies = calls.map(
    (call) => first("Error", call.error) ?? call.replies.map(inReply).find(Boolean),
  );
  const inPrompts = calls.map(
    (call) =>
      first("Prompt", call.prompt, call.system, call.prefill) ??
      first("Conversation", ...call.turns.map((turn) => [turn.text, turn.toolCalls])) ??
      first("Tools", call.tools),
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
    (detail, item) =>
      run.end.kind(item) === "dropped" && first("Why", detail.why.text, run.end.status(item)),
    (detail) => among(inReplies, detail),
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
      tally.map((row) => row.answer),
      run.vote && why.text,
    ),
    ...[error, ...notes].map((note) => first("Note", note)),
  ];
  return [...inSummary.filter(Boolean).map((hit) => ({ ...hit, item: NONE })), ...byItem.values()];
}
