"""The final answer of a reply."""

import re

_ANSWER = re.compile(r"\banswer\**(?: ?:| is\b:?)\**|^####", re.IGNORECASE | re.MULTILINE)
_BOX = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")


def read_answer(text: str) -> str | None:
    """Return a reply's last labelled or boxed answer."""
    leads = list(_ANSWER.finditer(text))
    labelled = [lead for lead in leads if not lead.group().endswith("is")]
    if boxes := _BOX.findall(text[labelled[-1].end() if labelled else 0 :]):
        return str(boxes[-1]).strip() or None
    if not leads:
        return None
    lead = (labelled or leads)[-1]
    answer = text[lead.end() :].strip()
    if text[lead.end() :].partition("\n")[0].strip():
        answer = answer.partition("\n\n")[0]
    if answer.endswith(("**", "**.")) and answer.count("**") <= 2:
        answer = answer.removesuffix(".").removesuffix("**").removeprefix("**").strip()
    return answer or None
