// The slider that replays the search, one event at a time.

const REPLAY_SECONDS = 30; // a long run is sped up to take this long
const STEPS_A_SECOND = 6;

class Timeline {
  constructor(run, onStep) {
    Object.assign(this, { run, onStep, step: run.steps, timer: 0 });
    this.slider = Object.assign(byId("slider"), { max: run.steps, value: run.steps });
    this.slider.addEventListener("input", () => this.seek(this.slider.valueAsNumber));
    byId("play").addEventListener("click", () => this.togglePlay());
    byId("position").style.minWidth = `${number(run.steps).length * 2 + 2}ch`;
    new ResizeObserver(() => this.drawDepths()).observe(byId("depths"));
    this.findBacktracks();
    this.pause();
    this.describe();
  }

  /** An expansion backtracks if it is shallower than the last, or as deep after judging its children. */
  findBacktracks() {
    const { eventKinds, eventItems, depths, steps } = this.run;
    this.backtracks = new Set();
    this.depthAt = new Int32Array(steps);
    this.deepest = 1;
    let [depth, judged] = [0, false];
    for (let index = 0; index < steps; index++) {
      if (eventKinds[index] === "S") judged = true;
      if (eventKinds[index] === "E") {
        const next = depths[eventItems[index]] + 1;
        if (next < depth || (next === depth && judged)) this.backtracks.add(index);
        [depth, judged] = [next, false];
        this.deepest = Math.max(this.deepest, depth);
      }
      this.depthAt[index] = depth;
    }
  }

  seek(step) {
    this.pause();
    this.goTo(step);
  }

  goTo(step) {
    this.step = this.slider.value = clamp(step, 0, this.run.steps);
    const isEnd = this.step === this.run.steps;
    this.describe();
    this.drawDepths();
    this.onStep(
      isEnd ? this.run.end : new Moment(this.run, this.step),
      isEnd ? NONE : (this.run.eventItems[this.step - 1] ?? 0),
    );
  }

  togglePlay() {
    if (this.timer) return this.pause();
    const { steps } = this.run;
    const pace = Math.max(STEPS_A_SECOND, steps / REPLAY_SECONDS) / 1000;
    let place = this.step === steps ? 0 : this.step;
    let then = performance.now();
    byId("play").replaceChildren(icon("pause"));
    this.goTo(place);
    this.timer = setInterval(() => {
      const now = performance.now();
      place += (now - then) * pace * byId("speed").value;
      then = now;
      if (place >= steps) this.seek(steps);
      else if (Math.floor(place) !== this.step) this.goTo(Math.floor(place));
    }, 40);
  }

  changeSpeed(notches) {
    const speed = byId("speed");
    speed.selectedIndex = clamp(speed.selectedIndex + notches, 0, speed.length - 1);
  }

  pause() {
    this.timer = clearInterval(this.timer);
    byId("play").replaceChildren(icon("play"));
  }

  describe() {
    const [what, about] = this.words();
    byId("position").textContent = `${number(this.step)} / ${number(this.run.steps)}`;
    byId("caption").replaceChildren(make("b", what), " · ", make("bdi", about));
    this.slider.ariaValueText = `${what}: ${about}`;
  }

  words() {
    const { run, step } = this;
    if (step === run.steps) return ["End of the search", "drag to replay it"];
    if (step === 0) return ["Start", "nothing proposed yet"];
    const value = run.eventValues[step - 1];
    const item = run.eventItems[step - 1];
    const phrases = {
      A: () => "Proposed",
      M: () => "Merged into a known state",
      E: () => (this.backtracks.has(step - 1) ? "Backtracked and expanded" : "Expanded"),
      S: () => (value === NONE ? "No verdict" : `Scored ${run.values[item] ?? value.toFixed(2)}`),
      D: () => `Pruned: ${run.reasons[run.reasonNames[value]]}`,
      R: () => "Returned to a pruned node",
    };
    return [phrases[run.eventKinds[step - 1]](), run.labels[item]];
  }

  drawDepths() {
    const canvas = byId("depths");
    const context = freshContext(canvas);
    const { clientWidth: width, clientHeight: height } = canvas;
    for (let x = 0; x < width; x++) {
      const index = Math.floor((x / width) * this.run.steps);
      const bar = Math.max(2, Math.round(((this.depthAt[index] ?? 0) / this.deepest) * height));
      context.fillStyle = index < this.step ? palette.muted : palette.line;
      context.globalAlpha = index < this.step ? 0.3 : 0.15;
      context.fillRect(x, height - bar, 1, bar);
      context.globalAlpha = 1;
      context.fillRect(x, height - bar, 1, 1.5);
    }
  }
}
