// Small helpers. A run's text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const number = (value) => String(value).replace(/\B(?=(\d{3})+$)/g, ",");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Make an element from "tag.class.class". Children that are null, false or "" are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

function button(selector, onClick, ...children) {
  const element = make(`button${selector}`, ...children);
  element.addEventListener("click", onClick);
  return element;
}

function icon(name) {
  return byId("icons").content.querySelector(`[data-name="${name}"]`).cloneNode(true);
}

/** Size a canvas to its box and the screen's density, and return its cleared context. */
function freshContext(canvas) {
  const density = window.devicePixelRatio;
  const width = Math.round(canvas.clientWidth * density);
  const height = Math.round(canvas.clientHeight * density);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(density, 0, 0, density, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  return context;
}

/** The style sheet's colours in the present theme, for drawing on a canvas. */
const palette = {
  read() {
    const probe = document.body.appendChild(make("i"));
    for (const name of ["line", "muted", "ink", "accent", "focus", "warn"]) {
      probe.style.color = `var(--${name})`;
      this[name] = getComputedStyle(probe).color;
    }
    probe.remove();
  },
};
