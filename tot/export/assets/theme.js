// Light or dark: the system's choice, until the reader makes one.

const THEME_KEY = "tot-theme";

class Theme {
  constructor(onChange) {
    this.onChange = onChange;
    this.dataset = document.documentElement.dataset;
    this.prefersDark = matchMedia("(prefers-color-scheme: dark)");
    this.prefersDark.addEventListener("change", () => this.apply());
    const chosen = withStorage((storage) => storage.getItem(THEME_KEY));
    if (chosen) this.dataset.theme = chosen;
    palette.read();
  }

  toggle() {
    const { dataset } = this;
    const isDark = dataset.theme ? dataset.theme === "dark" : this.prefersDark.matches;
    dataset.theme = isDark ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, dataset.theme));
    this.apply();
  }

  apply() {
    palette.read();
    this.onChange();
  }
}

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a notebook's sandboxed frame has none
  }
}
