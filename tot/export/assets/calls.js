// The requests and raw replies behind a node, as calls.py describes them.

const PAGE_OF_CALLS = 10;
const PAGE_OF_TOKENS = 50;
const OWN_ORDERS = "Each ballot lists the choices in its own order, so their numbers differ.";

async function callSections(panel, item, detail, soughtCall) {
  const { run } = panel;
  const unpack = (numbers = []) => Promise.all(numbers.map((call) => run.calls.get(call)));
  const made = (purpose) => (call) => call.nodes > 0 && call.purpose === purpose;
  const own = await unpack(detail.calls);
  const above = (await unpack(await proposingCalls(run, item, detail))).filter(made("generate"));
  const sought = own[detail.calls?.indexOf(soughtCall)];
  const groups = {
    "How it was judged": own.filter(made("evaluate")),
    "What was proposed from it": own.filter(made("generate")),
    "Where it was proposed": above,
    "Calls left over when the search ended": own.filter((call) => !call.nodes),
  };
  const replies = above.flatMap((call) => call.replies);
  const places = detail.step?.voters ?? [detail.origin?.[1]];
  const words = detail.step ? "A vote for this step" : replies.length > 1 && "This node's reply";
  const remarks = new Map(places.map((place) => [replies[place], words]));
  // An agent's voters are numbered through all the calls of their turn.
  const numbers = new Map(detail.step ? replies.map((reply, place) => [reply, place + 1]) : []);
  const box = (call) => callBox(panel, item, call, { isSought: call === sought, remarks, numbers });
  return Object.entries(groups).map(
    ([title, calls]) =>
      calls.length > 0 &&
      section(
        title,
        calls.filter(isBallot).length > 1 && make("p.quiet", OWN_ORDERS),
        paged(notableFirst(calls, sought), PAGE_OF_CALLS, box),
      ),
  );
}

/** The one call that gave an item, if that is known; else all of its parent's. */
async function proposingCalls(run, item, { origin, step }) {
  if (origin && !step) return [origin[0]];
  let source = run.parents[item];
  if (step?.kind === "action" && source > 0) source = run.parents[source]; // it was planned first
  return source === NONE ? [] : (await run.details.get(source)).calls;
}

function isBallot(call) {
  return call.replies.some((reply) => reply.readings.some((reading) => reading.votedFor));
}

/** Keep the order, unless the sought call or one that went wrong could be on a later page. */
function notableFirst(calls, sought) {
  const isBad = (call) =>
    call.error !== null || call.replies.some((reply) => problemsOf(reply).length);
  const weight = (call) => (call === sought ? 2 : Number(isBad(call)));
  return calls.length > PAGE_OF_CALLS ? calls.toSorted((a, b) => weight(b) - weight(a)) : calls;
}

function callBox(panel, item, call, { isSought, remarks, numbers }) {
  const { sent, received, cost, estimated } = call.usage;
  const spend = [
    `${estimated ? "~" : ""}${number(sent)} in`,
    `${number(received)} out`,
    cost ?? "cost unknown",
    !call.cached && call.seconds,
  ];
  const bad = panel.seeksTrouble ? "div.bad.sought" : "div.bad";
  const name = (each, index) =>
    numbers.has(each) || call.replies.length > 1
      ? `Reply ${numbers.get(each) ?? index + 1}`
      : "Reply";
  const reply = (each, index) =>
    make(
      problemsOf(each).length ? bad : "div",
      make(
        "div.row",
        make("span.quiet", name(each, index)),
        remarks.get(each) && tag(".good", remarks.get(each)),
        problemsOf(each).map(problemTag),
      ),
      ...replyParts(panel, item, each, call.prefill),
    );
  return make(
    isSought ? "div.box.sought" : "div.box",
    make(
      "div.row",
      make("h3", call.model),
      call.cached && tag("", "cached"),
      call.nodes > 1 && tag("", `for ${call.nodes} nodes`),
      call.pictures > 0 && tag("", plural(call.pictures, "picture")),
      make("span.quiet.spend", spend.filter(Boolean).join(" · ")),
    ),
    requestParts(panel, call),
    call.replies.map(reply),
    call.error !== null && make(bad, problemTag("Failed"), panel.text("pre", call.error)),
    call.error === null &&
      !call.replies.length &&
      make("p.quiet", "Cancelled before a reply came."),
  );
}

function requestParts(panel, { system, tools, turns, prompt, prefill }) {
  const turn = ({ role, text, toolCalls }) =>
    make(
      "div.turn",
      make("span.quiet", role),
      text && panel.text("pre", text),
      toolCalls.map((call) => panel.text("pre.tool-call", call)),
    );
  const tool = ([name, schema]) =>
    make("div.turn", panel.text("span.quiet", name), panel.text("pre", schema));
  return [
    system && foldedText(panel, "System", system),
    tools.length > 0 && folded("Tools", tools.map(([name]) => name).join(", "), tools.map(tool)),
    turns.length
      ? folded("Conversation", plural(turns.length, "turn"), turns.map(turn))
      : foldedText(panel, "Prompt", prompt),
    prefill && foldedText(panel, "Prefill", prefill),
  ];
}

function replyParts(panel, item, reply, prefill) {
  const token = (cells) => make("div", ...cells.map((cell) => make("span", cell)));
  const text = reply.text.trim() && panel.text("pre", reply.text);
  if (text && prefill)
    text.prepend(make("span.prefill", prefill.length > 40 ? `…${prefill.slice(-40)}` : prefill));
  return [
    reply.reasoning && foldedText(panel, "Reasoning", reply.reasoning),
    text,
    [...reply.toolCalls, ...reply.brokenToolCalls].map((call) => panel.text("pre.tool-call", call)),
    reply.readings.map((reading) => readingLine(panel, item, reading)),
    reply.tokens.length > 0 &&
      folded(
        "Token probabilities",
        plural(reply.tokens.length, "token"),
        make("div.tokens", paged(reply.tokens, PAGE_OF_TOKENS, token)),
      ),
  ];
}

function readingLine(panel, item, { text, votedFor = [] }) {
  if (votedFor.includes(item)) return make("p.reading.good", "A vote for this node");
  if (votedFor.length) return make("p.reading", "A vote for ", panel.link(votedFor[0]));
  return make("p.reading.text", text);
}

/** Long content behind a title and a gist. It starts open if it holds what was searched for. */
function folded(title, gist, content) {
  const details = make("details", make("summary", make("b", title), make("span", gist)), content);
  details.open = details.querySelector("mark") !== null;
  return details;
}

/** A text's gist is its last line, which is the part of a prompt that changes. */
function foldedText(panel, title, text) {
  return folded(title, lastLine(text).slice(0, 200), panel.text("pre", text));
}

function lastLine(text) {
  return text.trimEnd().split("\n").at(-1);
}

function problemsOf(reply) {
  return [
    reply.brokenToolCalls.length ? "Broken tool call" : reply.unparsed && "Unparsed",
    reply.truncated && "Cut off",
    reply.empty && "Empty",
  ].filter(Boolean);
}

function problemTag(words) {
  return tag(".warn", icon("trouble"), words);
}
