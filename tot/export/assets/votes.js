// A vote in the panel, as votes.py describes it. A row of a tally opens to its samples.

const VOTES_SHOWN = 8;
const FIELDS_SHOWN = 30;
const SPELLINGS_SHOWN = 6;

function voteSections(panel, vote) {
  if (!vote) return [];
  const { rows, fields, lost, weights } = vote;
  const size = (usual) => (panel.pattern ? Infinity : usual); // a search may match any row
  const title = panel.run.actions.length ? "Vote on the answer" : "Vote";
  return [
    section(
      fields.length ? "Vote on each field" : title,
      make(
        "div",
        paged(rows, size(VOTES_SHOWN), (row, place) => tallyRow(panel, row, place === 0)),
        paged(fields, size(FIELDS_SHOWN), (field) => fieldRow(panel, field)),
        lost && tallyRow(panel, lost, false, ".lost"),
      ),
    ),
    weights.length > 0 && weightsSection(panel, vote),
  ];
}

function weightsSection(panel, { weights, total }) {
  const row = (selector, ...cells) =>
    make(
      selector,
      cells.map((cell) => panel.text("span", cell)),
    );
  return section(
    `Why the total is ${total}`,
    make(
      "div.weights",
      row("div.quiet", "Voters", "Weight", "Reason"),
      paged(weights, VOTES_SHOWN, ({ count, weight, why }) =>
        row("div", number(count), weight, why),
      ),
    ),
  );
}

/** A line with a bar under it. With `build`, it opens to what that returns. */
function barRow({ label, below, figure, share, style }, build) {
  const line = make(
    `${build ? "summary" : "div"}.vote${style}`,
    label,
    make("span.quiet", figure),
    below && make("small", below),
  );
  line.style.setProperty("--share", share);
  if (!build) return line;
  const row = make("details.tally", line);
  row.addEventListener("toggle", () => row.append(make("div", build())), { once: true });
  return row;
}

function tallyRow(panel, { answer, votes, share, ballots }, hasWon, style = "") {
  const samples = () => paged(ballots, PAGE_OF_ENTRIES, (ballot) => sampleEntry(panel, ballot));
  return barRow(
    {
      label: panel.text(looksLikeCode(answer) ? "code" : "span", answer),
      below: !answer.includes("\n") && spellings(panel, ballots),
      figure: `${votes} · ${share}`,
      share,
      style: hasWon ? ".won" : style,
    },
    ballots.length > 0 && samples,
  );
}

function spellings(panel, ballots) {
  const groups = Map.groupBy(ballots, (ballot) => ballot.answer);
  if (groups.size < 2) return null;
  if ([...groups.keys()].some((text) => !text || text.length > 30)) return null;
  const named = [...groups].map(([text, { length }]) => text + (length > 1 ? ` ×${length}` : ""));
  const rest = named.splice(SPELLINGS_SHOWN).length;
  return panel.marked(`Written as ${named.join(" · ")}${rest ? ` and ${rest} more` : ""}`);
}

function sampleEntry(panel, { item, answer, weight, why }) {
  if (item === null) return make("p.entry", icon("trouble"), panel.text("span", why));
  return panel.entry(item, {
    label: answer ?? undefined,
    below: why && make("small", why),
    aside: `${weight === "1" ? "" : `×${weight} · `}node ${item}`,
  });
}

function fieldRow(panel, { name, holder, leftOut, total, rows, isFreeText }) {
  const [{ answer, votes, share }] = rows;
  const others = isFreeText
    ? "Free text, which samples need not agree on"
    : rows.length > 1 &&
      `Against ${rows[1].answer.slice(0, 60)}${rows.length > 2 ? " and more" : ""}`;
  const [field, outcome] = leftOut ? [holder, leftOut] : [name, answer];
  return barRow(
    {
      label: make("span.text", make("span.field", panel.marked(field)), " ", panel.marked(outcome)),
      below: !leftOut && others,
      figure: !leftOut && `${votes} of ${total}`,
      share,
      style: isFreeText ? "" : ".won",
    },
    () => paged(rows, VOTES_SHOWN, (row, place) => tallyRow(panel, row, place === 0)),
  );
}

/** What one sample of a typed answer gave for each field, its losing votes first. */
function fieldsSection(panel, item, vote) {
  const given = (vote?.fields ?? []).flatMap(({ name, rows, isFreeText, leftOut }) => {
    const own = rows.find((row) => row.ballots.some((ballot) => ballot.item === item));
    const winner = own !== rows[0] && !isFreeText && rows[0].answer;
    return own && (winner || !leftOut) ? [{ name, answer: own.answer, winner }] : [];
  });
  given.sort((a, b) => !a.winner - !b.winner);
  const lostTo = (winner) => (winner === "left out" ? ", but voted out" : ` lost to ${winner}`);
  const pair = ({ name, answer, winner }) => [
    make("dt", name),
    make("dd", panel.text("span", answer), winner && make("span.lost", lostTo(winner))),
  ];
  return (
    given.length > 0 && section("Its fields", make("dl.fields", paged(given, FIELDS_SHOWN, pair)))
  );
}
