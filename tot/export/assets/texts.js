// A thought or an answer in the panel: as a heading, as prose or as code, and with a way to copy it.

const COPIED_MS = 1500;
const CODE_LINE = new RegExp(
  [
    /^(def|class|import|function|const|let|var|fn|func|return|lambda|SELECT|#include|#!)\b/,
    /^from [\w.]+ import /,
    /^[A-Za-z_][\w.]*(\(.*\)$|(\[.*\])? ?[-+*/]?= ?\S)/, // a call or an assignment
    /^[{[]["{[]|[;{}]$/,
  ]
    .map((part) => part.source)
    .join("|"),
);

function looksLikeCode(text) {
  // A fence, a deep indent, or a block's first line indented by however little.
  if (/^```|\n( {4}|\t)|[:{(]\n +[^-*\d\s]/m.test(text)) return true;
  const lines = text.split("\n", 200).filter((line) => line.trim());
  const coded = lines.filter((line) => CODE_LINE.test(line.trim().slice(0, 500)));
  return coded.length > 0 && 2 * coded.length >= lines.length;
}

function prose(panel, text) {
  if (looksLikeCode(text)) return panel.text("pre", text);
  return panel.text(text.length <= 80 && !text.includes("\n") ? "p.lead" : "p", text);
}

/** A section's title, with a button that copies `text`. */
function copyHeading(heading, text) {
  const words = Object.assign(make("span", "Copy"), { ariaLive: "polite" });
  const copy = async () => {
    words.textContent = (await toClipboard(text)) ? "Copied" : "Could not copy";
    setTimeout(() => (words.textContent = "Copy"), COPIED_MS);
  };
  return make("div.titled", heading, button(".copy", copy, icon("copy"), words));
}

/** The old way comes first, as only it works in a notebook's frame and over plain HTTP. */
async function toClipboard(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isDone = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (isDone) return true;
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
