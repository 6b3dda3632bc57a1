// Puts the parts together, and handles the buttons and the keyboard.

const ZOOM_STEP = 1.4;

class Viewer {
  constructor(run) {
    Object.assign(this, { run, searches: 0, found: null });
    this.theme = new Theme(() => {
      this.stage.redraw();
      this.timeline.drawDepths();
    });
    showHeader(run, (chip, items) => this.seekTrouble(chip, items));
    this.stage = new Stage(run, (item) => this.select(item));
    this.panel = new Panel(run, (item, call) => this.select(item, call));
    this.timeline = new Timeline(run, (moment, current) => this.follow(moment, current));
    this.listen();
    this.open("run");
  }

  listen() {
    const { stage, timeline } = this;
    const { camera } = stage;
    const read = (tab) => {
      timeline.pause(); // or its next step would take the panel back
      this.open(tab);
    };
    const actions = {
      fold: () => stage.foldAll(!stage.hasFolds),
      fit: () => camera.reset(camera.fitsAll),
      "zoom-in": () => camera.zoomBy(ZOOM_STEP),
      "zoom-out": () => camera.zoomBy(1 / ZOOM_STEP),
      theme: () => this.theme.toggle(),
      enlarge: () => (byId("enlarge").ariaPressed = document.body.classList.toggle("enlarged")),
      "tab-run": () => read("run"),
      "tab-node": () => read("node"),
      "tab-found": () => read("found"),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    const search = byId("search");
    search.addEventListener("input", () => (this.searching = this.search(search.value.trim())));

    const anywhere = { Escape: () => this.back() };
    const inSearch = { Enter: (event) => this.nextFound(event.shiftKey ? -1 : 1) };
    const outsideSearch = {
      "/": () => search.select(),
      n: () => this.nextFound(1),
      N: () => this.nextFound(-1),
      "[": () => timeline.seek(timeline.step - 1),
      "]": () => timeline.seek(timeline.step + 1),
      p: () => timeline.togglePlay(),
      "<": () => timeline.changeSpeed(-1),
      ">": () => timeline.changeSpeed(1),
      f: actions.fold,
      w: actions.enlarge,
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
      Enter: () => this.panel.element.focus(),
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

  async open(tab, soughtCall) {
    const { panel, stage, found } = this;
    const item = stage.selected === NONE ? stage.current : stage.selected;
    const views = {
      run: () => runView(panel),
      node: () => nodeView(panel, item, stage.moment, soughtCall),
      found: () => found.view(),
    };
    await panel.show(tab, views[tab]);
    if (tab === "found") found.showPlace();
  }

  /** The replay has moved: the tree and the panel show its step, and at its end the answer. */
  follow(moment, current) {
    Object.assign(this.stage, { moment, current, selected: NONE });
    this.stage.reveal(current === NONE ? this.run.best : current);
    this.open(current === NONE ? "run" : "node");
  }

  /** Show an item. A replay pauses, and moves on only as far as it takes to have the item. */
  select(item, soughtCall) {
    const { stage, timeline } = this;
    if (stage.moment.present[item]) timeline.pause();
    else timeline.seek(this.run.stepOf(item));
    stage.selected = item;
    if (stage.camera.zoom < READABLE) stage.camera.reset(1);
    stage.reveal(item);
    this.open("node", soughtCall);
  }

  async search(query) {
    const turn = ++this.searches;
    this.timeline.pause();
    const pattern = query ? patternFor(query) : null;
    const hits = pattern && (await findHits(this.run, pattern, this.stage.selected));
    if (turn !== this.searches) return;
    this.setFound(hits, { pattern });
    this.open(hits ? "found" : "run");
  }

  /** List the nodes with one kind of trouble, and go to the first; a second press ends that. */
  seekTrouble(chip, items) {
    if (chip.ariaPressed === "true") return this.clear();
    this.searches++;
    byId("search").value = "";
    const hits = items.map((item) => ({ item }));
    this.setFound(hits, { chip });
    this.found.visit(0);
  }

  setFound(hits, { pattern = null, chip = null } = {}) {
    const visit = (item) => (item === NONE ? this.open("run") : this.select(item));
    this.panel.seek(pattern, chip !== null);
    this.found = hits && new Found(this.panel, hits, visit);
    this.stage.found = new Set(hits?.map((hit) => hit.item));
    for (const each of byId("troubles").children) each.ariaPressed = each === chip;
    byId("tab-found").hidden = !hits;
    this.stage.redraw();
  }

  async nextFound(direction) {
    await this.searching;
    this.found?.step(direction);
  }

  /** End a search. A node that it led to stays selected and open. */
  clear() {
    this.searches++;
    byId("search").value = "";
    this.setFound(null);
    this.stage.element.focus();
    this.open(this.panel.tab === "node" ? "node" : "run");
  }

  /** Undo one thing: a search, else the way to a node's tab, else the way into the panel. */
  back() {
    this.timeline.pause();
    if (this.found || document.activeElement === byId("search")) this.clear();
    else if (this.panel.tab !== "run") this.open("run");
    else this.stage.element.focus();
  }
}

new Viewer(new Run(JSON.parse(byId("data").textContent)));
