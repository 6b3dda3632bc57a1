from itertools import cycle
from pathlib import Path

FAST = "# unique.py\ndef unique(items):\n    return list(dict.fromkeys(items))"
SLOGANS = ["Our tea is very good.", "Good stuff.", "Tea, done well.", "Time for tea."]
SENTENCES = {
    "anchor": "The ship dropped anchor.",
    "kettle": "The cook put the kettle on.",
    "wolf": "On the shore, a wolf waited.",
}
PROGRAM = "# EVOLVE-BLOCK-START\nRADIUS = {}\n# EVOLVE-BLOCK-END\n"
EVALUATOR = """\
from runpy import run_path
def evaluate(path): return {"combined_score": run_path(path)["RADIUS"]}
"""


def prepare(server):
    Path("program.py").write_text(PROGRAM.format(1), encoding="utf-8")
    Path("evaluator.py").write_text(EVALUATOR, encoding="utf-8")
    slogans = cycle(SLOGANS)

    def reply(prompt, choice):
        if "unique" in prompt:
            return f"```python\n{FAST}\n```"
        if "slogan" in prompt:
            return next(slogans)
        if "circles" in prompt:
            return f"```python\n{PROGRAM.format(2)}```"
        if "Write only the" not in prompt:
            return "A sailor lost an anchor. He went home."
        word = next(word for word in SENTENCES if SENTENCES[word] not in prompt)
        return SENTENCES[word] if choice == 2 else "Nothing happened."

    server.reply = reply
