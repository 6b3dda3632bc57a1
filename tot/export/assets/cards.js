// The elements that stand for the items in view. One is kept for as long as it stays in view.

function showCards(stage, items) {
  const { camera, run, moment } = stage;
  const layer = byId("cards");
  // Cards are placed from a nearby origin: browsers lose precision past a few million pixels.
  const origin = (offset) => Math.floor(-offset / camera.zoom / 8192) * 8192;
  const [originX, originY] = [origin(camera.x), origin(camera.y)];
  const shift = (offset, from) => Math.round(offset + from * camera.zoom);
  layer.style.transform = `translate(${shift(camera.x, originX)}px, ${shift(camera.y, originY)}px) scale(${camera.zoom})`;
  const previous = stage.cards;
  stage.cards = new Map();
  for (const item of items) {
    const card = previous.get(item) ?? layer.appendChild(Object.assign(make("div"), { item }));
    previous.delete(item);
    stage.cards.set(item, card);
    fillCard(stage, card, item);
    card.classList.toggle("path", moment.isEnd && run.highlighted.has(item));
    card.classList.toggle("found", stage.found.has(item));
    card.classList.toggle("current", item === stage.current);
    card.ariaSelected = item === stage.selected;
    const { left, top, width } = stage.place(item);
    card.style.width = `${width}px`;
    card.style.left = `${left - originX}px`;
    card.style.top = `${top - originY}px`;
  }
  for (const card of previous.values()) card.remove();
  if (stage.cards.has(stage.selected))
    stage.element.setAttribute("aria-activedescendant", `item-${stage.selected}`);
  else stage.element.removeAttribute("aria-activedescendant");
}

/** What an item is or what came of it, as cards.py words it; null for a plain thought. */
function captionOf(run, item, selector) {
  if (!(item in run.captions)) return null;
  const [text, tone] = run.captions[item];
  const marks = [run.actions.includes(item) && icon("action"), tone === "warn" && icon("trouble")];
  return make(tone ? `${selector}.${tone}` : selector, marks, make("span", text));
}

function fillCard(stage, card, item) {
  const { run, moment } = stage;
  const kind = moment.kind(item);
  const score = moment.score(item);
  const foldable = run.below[item] > 0 && (moment.isEnd || moment.expanded[item] > 0);
  const look = [kind, score, foldable, stage.folded[item]].join();
  if (card.look === look) return;
  Object.assign(card, {
    look,
    id: `item-${item}`,
    className: `card ${kind}`,
    role: "treeitem",
    title: [run.labels[item], moment.status(item), run.captions[item]?.[0]].join("\n").trim(),
    ariaLevel: run.depths[item] + 1,
    ariaExpanded: foldable ? !stage.folded[item] : null,
  });
  card.style.setProperty("--score", `${score * 100}%`);
  const count = run.below[item] < 1000 ? run.below[item] : `${Math.round(run.below[item] / 1000)}k`;
  const label = Object.assign(make("span.label", run.labels[item] || "(no text)"), { dir: "auto" });
  const caption = captionOf(run, item, "span.caption");
  card.classList.toggle("action", run.actions.includes(item));
  card.classList.toggle("backs-winner", kind === "final" && run.captions[item]?.[1] === "good");
  const parts = [
    icon(kind),
    caption ? make("span.words", label, caption) : label,
    run.inTrouble.has(item) && !caption?.matches(".warn") && icon("trouble"),
    score && make(item in run.values ? "span.score.value" : "span.score", score),
    foldable && make("span.knob", stage.folded[item] ? `+${count}` : "−"),
  ];
  card.replaceChildren(...parts.filter(Boolean));
}
