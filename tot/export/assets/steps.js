// An agent's steps in the panel, as steps.py describes them.

/** The calls with side effects, each with its own vote. */
function actionsSection(panel) {
  const { actions } = panel.run;
  const entry = (item) => panel.entry(item, { aside: "" });
  return actions.length > 0 && section("Actions", make("div", paged(actions, VOTES_SHOWN, entry)));
}

/** Which replies chose a step, and what the others chose. */
function stepVoteSection(panel, item, step) {
  const { voters, samples, rivals, rival_votes: rivalVotes, calls, wanted } = step;
  // A tie is won by the step that the search took.
  const most = Math.max(voters.length, ...rivalVotes);
  const isTied = [voters.length, ...rivalVotes].filter((votes) => votes === most).length > 1;
  const row = (text, votes, below, winsTies = false) =>
    barRow({
      label: panel.text(looksLikeCode(text) ? "code" : "span", text),
      below,
      figure: `${number(votes)} of ${number(samples)}`,
      share: `${(100 * votes) / (samples || 1)}%`,
      style: votes === most && (winsTies || !isTied) ? ".won" : "",
    });
  const numbers = new Intl.ListFormat("en").format(voters.map((voter) => String(voter + 1)));
  const who = `Chosen by ${voters.length === 1 ? "reply" : "replies"} ${numbers}`;
  const own = wanted ?? (calls.join("\n") || panel.run.labels[item]);
  return section(
    "Vote on this step",
    make(
      "div",
      row(own, voters.length, who, panel.run.onPath.has(item)),
      paged(rivals, VOTES_SHOWN, (text, place) => {
        const isAnswer = calls.length > 0 && !text.includes("{");
        return row(text, rivalVotes[place] ?? 0, isAnswer && "An answer, with no call");
      }),
    ),
  );
}
