// The prompts and raw replies behind a node, for the panel.

const PAGE_OF_CALLS = 10;

async function callSections(panel, detail, parent) {
  const unpack = (numbers = []) => Promise.all(numbers.map((call) => panel.run.calls.get(call)));
  const [own, above] = await Promise.all([unpack(detail.calls), unpack(parent?.calls)]);
  const made = (purpose) => (call) => call.nodes > 0 && call.purpose === purpose;
  const groups = {
    "How it was judged": own.filter(made("evaluate")),
    "What was proposed from it": own.filter(made("generate")),
    "Where it was proposed": above.filter(made("generate")),
    "Calls that the end of the search overtook": own.filter((call) => !call.nodes),
  };
  return Promise.all(
    Object.entries(groups).map(
      async ([title, calls]) =>
        calls.length > 0 &&
        section(
          title,
          await panel.paged(troubledFirst(calls), PAGE_OF_CALLS, (call) => callBox(panel, call)),
        ),
    ),
  );
}

function callBox(panel, call) {
  const { sent, received, cost, estimated } = call.usage;
  const spend = `${estimated ? "~" : ""}${number(sent)} in · ${number(received)} out · ${cost ?? "cost unknown"}`;
  const problem = (words) => tag(".warn", icon("trouble"), words);
  const bad = panel.seeksTrouble ? "div.bad.sought" : "div.bad";
  const reply = (each, index) =>
    make(
      problemsOf(each).length ? bad : "div",
      make(
        "div.row",
        make("span.quiet", call.replies.length > 1 ? `Reply ${index + 1}` : "Reply"),
        problemsOf(each).map(problem),
      ),
      each.reasoning && foldedText(panel, "Reasoning", each.reasoning),
      each.text.trim() && panel.text("pre", each.text),
    );
  return make(
    "div.box",
    make(
      "div.row",
      make("h3", call.model),
      call.cached && tag("", "cached"),
      call.nodes > 1 && tag("", `for ${call.nodes} nodes`),
      call.pictures > 0 && tag("", plural(call.pictures, "picture")),
      make("span.quiet.spend", spend),
    ),
    call.system && foldedText(panel, "System", call.system),
    foldedText(panel, "Prompt", call.prompt),
    call.replies.map(reply),
    call.error !== null && make(bad, problem("Failed"), panel.text("pre", call.error)),
    call.error === null &&
      !call.replies.length &&
      make("p.quiet", "Cancelled before a reply came."),
  );
}

/** Long text behind its last line, which is the part of a prompt that changes. */
function foldedText(panel, title, text) {
  const gist = make("span", text.trimEnd().split("\n").at(-1).slice(0, 200));
  const details = make("details", make("summary", make("b", title), gist), panel.text("pre", text));
  details.open = panel.pattern?.test(text) ?? false;
  return details;
}

function problemsOf(reply) {
  return [
    reply.unparsed && "Unparsed",
    reply.truncated && "Cut off",
    !reply.text.trim() && "Empty",
  ].filter(Boolean);
}

/** Keep the order, unless a call that went wrong would be on a later page. */
function troubledFirst(calls) {
  const isBad = (call) =>
    call.error !== null || call.replies.some((reply) => problemsOf(reply).length);
  return calls.length > PAGE_OF_CALLS ? calls.toSorted((a, b) => isBad(b) - isBad(a)) : calls;
}
