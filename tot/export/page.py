"""The viewer: the files in `assets` and one run's data, as a single HTML page."""

import base64
import hashlib
import html
import json
from importlib import resources
from string import Template

from tot.engine.record import SearchRecord
from tot.export.labels import one_line
from tot.export.page_data import page_data

# They run as one script, in this order.
_SCRIPTS = (
    *("dom", "run", "search", "layout", "camera", "paint", "cards", "stage", "timeline"),
    *("panel", "texts", "diff", "drawing", "calls", "changes", "votes", "steps", "curve"),
    *("run_view", "node_view", "found_view"),
    *("header", "theme", "main"),
)
_STYLES = ("page", "stage", "timeline", "panel", "boxes", "texts", "votes", "curve")

# A notebook keeps every output in its file, and its editor slows down with large ones.
_MAX_NOTEBOOK_CHARACTERS = 3_000_000


def to_html(result: SearchRecord) -> str:
    """Return the page. Its policy lets our script and style run, and nothing else, nor load."""
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = json.dumps(page_data(result), separators=(",", ":"), allow_nan=False)
    return Template(_asset("page.html")).substitute(
        title=html.escape(one_line(result.title, 100) or "Search"),
        policy=policy,
        style=style,
        data=data.replace("<", "\\u003c"),  # no text can then end its element
        script=script,
    )


def to_notebook_html(result: SearchRecord) -> str:
    """Return a summary line, and the page in a frame that cannot reach the notebook."""
    summary = f"<p><code>{html.escape(repr(result))}</code></p>"
    # Each node takes over 30 characters, so a huge tree is turned away before it is written out.
    page = to_html(result) if len(result.nodes) * 30 < _MAX_NOTEBOOK_CHARACTERS else None
    if page is None or len(page) > _MAX_NOTEBOOK_CHARACTERS:
        return summary + '<p>Too large to show here; use <code>.save("run.html")</code>.</p>'
    return (
        f'{summary}<iframe title="Search tree" sandbox="allow-scripts" '
        'style="width:100%;height:640px;border:1px solid #8884;border-radius:8px" '
        f'srcdoc="{html.escape(page)}"></iframe>'
    )


def _asset(name: str) -> str:
    return (resources.files("tot.export") / "assets" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
