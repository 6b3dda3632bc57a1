// Puts the parts together, and handles the header and the keyboard.

const ENDINGS = {
  solved: "Solved",
  exhausted: "Nothing left to try",
  budget: "Budget spent",
  interrupted: "Interrupted",
};
const TROUBLE_WORDS = {
  unparsed: "unparsed",
  failed: "failed",
  truncated: "cut off",
  empty: "empty",
};
const ZOOM_STEP = 1.4;

class Viewer {
  constructor(run) {
    this.run = run;
    this.searches = 0;
    palette.read();
    this.showHeader();
    this.stage = new Stage(run, (item) => this.select(item));
    this.panel = new Panel(run, (item) => this.select(item));
    this.timeline = new Timeline(run, (moment, current) => {
      Object.assign(this.stage, { moment, current });
      this.stage.reveal(current === NONE ? run.best : current);
    });
    this.listen();
    this.open("run");
  }

  showHeader() {
    const { summary, nodeCount, troubled } = this.run;
    const { calls, sent, received, cost, estimated } = summary.totals.total;
    const about = estimated ? "~" : "";
    const figures = [
      plural(nodeCount, "node"),
      plural(calls, "call"),
      about + plural(sent + received, "token"),
      cost === null ? "cost unknown" : about + cost,
      summary.settings.Model,
    ];
    const ending = make(
      summary.stopReason === "solved" ? "b.good" : "b",
      ENDINGS[summary.stopReason],
    );
    byId("facts").append(ending, ...figures.flatMap((figure) => [" · ", make("span", figure)]));
    byId("title").title = summary.title;
    byId("legend-path").append(pathName(summary));
    for (const [trouble, items] of Object.entries(troubled)) {
      const words = `${number(summary.troubles[trouble])} ${TROUBLE_WORDS[trouble]}`;
      const chip = button(".tag.warn", () => this.seekTrouble(chip, items), icon("trouble"), words);
      Object.assign(chip, {
        id: `show-${trouble}`,
        title: "Find these replies",
        ariaPressed: false,
      });
      byId("troubles").append(chip);
    }
    for (const element of document.querySelectorAll("[data-icon]"))
      element.prepend(icon(element.dataset.icon));
  }

  listen() {
    const { stage, timeline } = this;
    const { camera } = stage;
    const actions = {
      fold: () => stage.foldAll(!stage.hasFolds),
      fit: () => camera.reset(camera.fitsAll),
      "zoom-in": () => camera.zoomBy(ZOOM_STEP),
      "zoom-out": () => camera.zoomBy(1 / ZOOM_STEP),
      theme: () => this.switchTheme(),
      "tab-run": () => this.open("run"),
      "tab-node": () => this.open("node"),
      "tab-found": () => this.open("found"),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    const search = byId("search");
    search.addEventListener("input", () => (this.searching = this.search(search.value.trim())));
    this.prefersDark = matchMedia("(prefers-color-scheme: dark)");
    this.prefersDark.addEventListener("change", () => this.repaint());

    const anywhere = { Escape: () => this.clear() };
    const inSearch = { Enter: (event) => this.nextFound(event.shiftKey ? -1 : 1) };
    const outsideSearch = {
      "/": () => search.select(),
      n: () => this.nextFound(1),
      N: () => this.nextFound(-1),
      "[": () => timeline.seek(timeline.step - 1),
      "]": () => timeline.seek(timeline.step + 1),
      p: () => timeline.togglePlay(),
      f: actions.fold,
      0: actions.fit,
      "+": actions["zoom-in"],
      "=": actions["zoom-in"],
      "-": actions["zoom-out"],
    };
    const move = (event) => this.select(stage.neighbour(event.key));
    const fold = () =>
      stage.cards.get(stage.selected)?.ariaExpanded && stage.toggle(stage.selected);
    const inTree = {
      ArrowLeft: move,
      ArrowRight: move,
      ArrowUp: move,
      ArrowDown: move,
      " ": fold,
      Enter: fold,
      Home: () => this.select(0),
      End: () => this.select(this.run.best),
    };
    document.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.isComposing) return;
      const isInTree = [stage.element, document.body].includes(event.target) && !event.altKey;
      const keys = {
        ...anywhere,
        ...(event.target === search ? inSearch : outsideSearch),
        ...(isInTree && inTree),
      };
      if (!Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key](event);
    });
  }

  open(tab) {
    const { panel, stage } = this;
    const views = {
      run: () => panel.runView(),
      node: () => panel.nodeView(stage.selected),
      found: () => panel.foundView(stage.found),
    };
    panel.show(tab, views[tab]);
  }

  select(item) {
    const { stage } = this;
    if (!stage.moment.present[item]) this.timeline.seek(this.run.steps);
    stage.selected = item;
    if (stage.camera.zoom < READABLE) stage.camera.reset(1);
    stage.reveal(item);
    this.open("node");
  }

  async search(query) {
    const turn = ++this.searches;
    const found = query ? await this.run.search(query) : null;
    if (turn !== this.searches) return;
    this.setFound(found, { pattern: query ? patternFor(query) : null });
    this.open(found ? "found" : "run");
  }

  /** List the nodes with one kind of trouble, and go to the first; a second press ends that. */
  seekTrouble(chip, items) {
    if (chip.ariaPressed === "true") return this.clear();
    this.searches++;
    byId("search").value = "";
    this.setFound(new Map(items.map((item) => [item, null])), { chip });
    this.select(items[0]);
  }

  setFound(found, { pattern = null, chip = null } = {}) {
    this.stage.found = found ?? new Map();
    Object.assign(this.panel, { pattern, seeksTrouble: chip !== null });
    for (const each of byId("troubles").children) each.ariaPressed = each === chip;
    Object.assign(byId("tab-found"), {
      hidden: !found,
      textContent: `Found ${number(this.stage.found.size)}`,
    });
    this.stage.redraw();
  }

  async nextFound(direction) {
    await this.searching;
    const items = [...this.stage.found.keys()];
    const index = items.indexOf(this.stage.selected);
    if (items.length)
      this.select(items.at((Math.max(index, direction < 0 ? 0 : -1) + direction) % items.length));
  }

  clear() {
    this.searches++;
    byId("search").value = "";
    this.stage.selected = NONE;
    this.setFound(null);
    this.stage.element.focus();
    this.open("run");
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : this.prefersDark.matches;
    dataset.theme = isDark ? "light" : "dark";
    this.repaint();
  }

  repaint() {
    palette.read();
    this.stage.redraw();
    this.timeline.drawDepths();
  }
}

new Viewer(new Run(JSON.parse(byId("data").textContent)));
