// The best value against cost, as values.py describes it. Each rise leads to its candidate.

const RISES_SHOWN = 5;
const LOG_SCALE_FROM = 200; // the ratio of the highest value to the lowest
const CLOSEST_MARKS = { x: 5, y: 11 }; // in percent of the plot; nearer ones would cover each other

function curveSections(panel, curve) {
  if (!curve) return [];
  const { values } = panel.run;
  const { value, origin, remark, rises, changes, largest, isLowerBetter } = curve;
  const { gain } = panel.run.summary;
  const gains = rises.map(([item, cost], index) => ({ item, cost, from: rises[index - 1]?.[0] }));
  const entry = ({ item, cost, from }) =>
    panel.entry(item, {
      aside: make("b", changes[item] ?? values[item]),
      below: make(
        "small",
        [
          panel.run.captions[item]?.[0].split(" · ")[0],
          from >= 0 && `from ${values[from]} to ${values[item]}`,
          `after ${cost}`,
        ]
          .filter(Boolean)
          .join(" · "),
      ),
    });
  const improved = gains.filter(({ item }) => item).reverse();
  return [
    section(
      "Best value",
      make(
        "p",
        make("span.lead", value),
        " ",
        make("span.quiet", origin && `${origin} · `, `${isLowerBetter ? "lower" : "higher"} is better`),
      ),
      gain && panel.text("p.gain", gain),
      remark && make("p.quiet", remark),
      plot(panel, curve),
    ),
    rises.length > 2 &&
      section("Largest improvement", entry(gains.find(({ item }) => item === largest))),
    improved.length > 0 &&
      section("Improvements, latest first", make("div", paged(improved, RISES_SHOWN, entry))),
  ];
}

function plot(panel, { points, rises, total, axis }) {
  const { values } = panel.run;
  const byItem = new Map(points.map((point) => [point[0], point]));
  const steps = rises.map(([item]) => byItem.get(item));
  // Poor candidates are left out, or one of them could flatten all the rises.
  const inRange = (steps.length > 1 ? steps : points).toSorted((a, b) => a[2] - b[2]);
  const [low, high] = [inRange[0], inRange.at(-1)];
  const isLog = low[2] > 0 && high[2] / low[2] > LOG_SCALE_FROM;
  const scale = isLog ? Math.log : (value) => value / 2; // halved, so that a span cannot overflow
  const span = scale(high[2]) - scale(low[2]);
  const place = ([item, cost, value]) => ({
    item,
    x: total ? (100 * cost) / total : 0,
    y: span ? 90 - 80 * ((scale(value) - scale(low[2])) / span) : 50,
  });

  const corners = steps.map(place);
  const line = corners.map(({ x, y }, index) => (index ? `H${x}V${y}` : `M${x} ${y}`)).join("");
  const dots = points.map(place).filter(({ y }) => y >= 0 && y <= 100);
  const levels = span ? [high, low] : [high];
  const picture = icon("plot");
  const draw = (name, path) => picture.querySelector(`.${name}`).setAttribute("d", path);
  draw("levels", levels.map((level) => `M0 ${place(level).y}H100`).join(""));
  draw("dots", dots.map(({ x, y }) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join(""));
  draw("best", `${line}H100`);

  const costs = new Map(rises);
  const mark = ({ item, x, y }) => {
    const words = `${values[item]} after ${costs.get(item)}`;
    const element = Object.assign(make("button.rise"), { item });
    Object.assign(element.style, { left: `${x}%`, top: `${y}%` });
    // The list below leads to the same nodes, so the Tab key passes these by.
    return Object.assign(element, { title: words, ariaLabel: words, tabIndex: -1 });
  };
  const area = make("div.plot", picture, apart(corners).map(mark));
  area.addEventListener("click", (event) =>
    panel.onSelect(event.target.item ?? nearest(corners, area.getBoundingClientRect(), event)),
  );
  return make(
    "figure.curve",
    make(
      "div.ticks.quiet",
      levels.map(([item]) => make("span", values[item])),
    ),
    area,
    make(
      "figcaption.quiet",
      make("span", axis[0]),
      isLog && make("span", "values on a log scale"),
      make("span", axis[1]),
    ),
  );
}

/** The item of the rise that is nearest to a click, whether or not it has a mark. */
function nearest(corners, { left, top, width, height }, { clientX, clientY }) {
  const distance = ({ x, y }) =>
    Math.hypot(left + (x * width) / 100 - clientX, top + (y * height) / 100 - clientY);
  return corners.reduce((a, b) => (distance(b) <= distance(a) ? b : a)).item;
}

/** Of marks that would overlap, keep the later and so better one. */
function apart(corners) {
  const kept = [];
  for (const corner of corners.toReversed()) {
    const isFar = (axis) => Math.abs(corner[axis] - kept.at(-1)[axis]) >= CLOSEST_MARKS[axis];
    if (!kept.length || isFar("x") || isFar("y")) kept.push(corner);
  }
  return kept.reverse();
}
