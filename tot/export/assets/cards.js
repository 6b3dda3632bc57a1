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
    title: `${run.labels[item]}\n${moment.status(item)}`,
    ariaLevel: run.depths[item] + 1,
    ariaExpanded: foldable ? !stage.folded[item] : null,
  });
  card.style.setProperty("--score", `${score * 100}%`);
  const count = run.below[item] < 1000 ? run.below[item] : `${Math.round(run.below[item] / 1000)}k`;
  const parts = [
    icon(kind),
    Object.assign(make("span.label", run.labels[item] || "(no text)"), { dir: "auto" }),
    run.inTrouble.has(item) && icon("trouble"),
    score && make("span.score", score),
    foldable && make("span.knob", stage.folded[item] ? `+${count}` : "−"),
  ];
  card.replaceChildren(...parts.filter(Boolean));
}
