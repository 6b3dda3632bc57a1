import json
from itertools import chain, repeat

RIGHT = {"vendor": "Acme Ltd", "total": 10.5, "items": ["pens", "ink"]}
SLIPS = [{"vendor": "First Bank"}, {"total": 8}, {"items": ["pens", "ink", "postage"]}]
SUMMARIES = ["A bill for pens and ink.", "Pens and ink were bought.", "It charges for some pens."]


def prepare(server):
    slips = enumerate(chain(SLIPS, repeat({})))

    def reply(prompt, choice):
        if "summary" not in prompt:
            return json.dumps({"vendor": "Acme Ltd", "total": 8 if choice == 1 else 10.5})
        number, slip = next(slips)
        return json.dumps(RIGHT | slip | {"summary": SUMMARIES[number % 3]})

    server.reply = reply
