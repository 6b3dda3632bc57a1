"""The final answer of a reply: where it is declared, and where it ends."""

import re
from bisect import bisect
from itertools import pairwise

from tot.parsing.markup import Span, boxes, fenced_blocks, without_emphasis

# A model that is asked in another language tends to translate the label.
_ANSWER = (
    r"(?:\b(?:answer|(?:end)?antwort|antwoord|r[ée]ponse|respuesta|resposta|risposta|svar|odpowiedź"
    r"|cevap|jawaban|đáp án|ответ|відповідь|उत्तर|الإجابة|الجواب|정답|답)(?: finale?)?"
    r"|答案|答え|解答|回答|答|คำตอบ)"
)
_LEAD = re.compile(
    rf"(?P<label>{_ANSWER}[*_]{{0,3}}(?P<verb> is|是|为)?[*_]{{0,3}} ?[:：]|<answer>"
    rf"|^[#*_ ]{{0,8}}(?:final )?{_ANSWER}[*_ \r]*+$"
    # GSM8K's mark is also a Markdown heading, which has more under it.
    r"|^#### ?(?=[-$]{0,2}[\d.,/]++[ \r]*+$|[^\n#]*+\s*+\Z)(?![^\n]{0,20}answer))"
    r"|(?:^|\b(?:the|my|our|final|correct) (?:\w{1,20} ){0,2})[*_]{0,3}answer[*_]{0,3}"
    r" (?:is|would be)\b(?![*_]{0,3} ?[:：])|答案[是为](?![:：])|^A:(?=[^\n]*+\s*+\Z)",
    re.IGNORECASE | re.MULTILINE,
)
_RESTATED = re.compile(r"\A\s*+(?:the|my) (?:\w{1,20} )?answer is\b", re.IGNORECASE)
_MID_SENTENCE = re.compile(r"\w (?:the|this|that|my|our|your) \Z", re.IGNORECASE)
_QUESTION = re.compile(
    r"^[#*_ ]{0,8}(?:(?:new|next|another) )?(?:question|problem|exercise|q|user|human|问题)"
    r"(?: ?\d{1,3})?[*_]{0,3}(?:[:：]|[ \r]*+$)",
    re.IGNORECASE | re.MULTILINE,
)
_FINAL = re.compile(r"\bfinal answer\b", re.IGNORECASE)
_BETWEEN_BOXES = re.compile(r"[\s$]*+(?:\\\))? ?(?:,|,? ?(?:and|or)) ?[\s$]*+(?:\\\()? ?")

_DISPLAYED = re.compile(r"(?:\$\$([^$]++)\$\$|\\\[(.{1,1000}?)\\\])\.?[ \r]*(?:\n|\Z)", re.DOTALL)
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_NUMBER_OR_LETTER = re.compile(r"\W{0,4}(?:\d|\\[a-z]|[A-Z]\W*$|[A-Z]\) )")
_GOES_ON = re.compile(r"^(?:[-*•+]|\d{1,3}[.)]) |[,;:({\[\\—]\**$")
_SENTENCE = re.compile(r"[#*_( ]*+[^\W\d_a-z](?:.*[.!?:。！？][*_)]*+$|[\w ]{2,30}[*_]*+[:：])|---")
_REMARK = re.compile(
    r"(?:(?<!\b[A-Z][a-z])(?<!\b[I-Z])(?<!\.\w)(?<!Mrs)|(?<=\bNo)|(?<=\.\d))"
    r"[.!]\**+ (?=[A-Z]\S*+ (?:\S++ ){0,3}[a-z\d])"
    r"|,? \(?(?:because|since) |。(?=.)"
    r"|(?:[,;]| [-–—]|—|(?<=\b[A-J])|(?<=[A-J]\)))\**+ ?\(?(?<!\w)"
    r"(?:which|as(?! (?:well|long|soon) as)|given that|due to|owing to|meaning) "
    # After a choice's letter, any clause is a remark unless it offers another letter.
    r"|(?:(?<=\b[A-H])|(?<=[A-J]\)))\**+[,;] "
    r"(?:not |(?!and |or |then )(?=a |[a-z][a-z.])(?!.*\b[A-J]\b))"
)
_OPENS_TEXT = re.compile(
    r"[*_]*+(?:#++ |(?:Subject|Title|Re|To|From|Betreff|Objet|Asunto)[*_]*+ ?:"
    r"|(?:Dear|Hi|Hello|Hey) [^\n]*[,.!:])"
)
_TALK = re.compile(
    r"[#*_( ]*+(?:(?:It|This|That|These|They|He|She|There|Because|Since|So|Let|Hope|I hope|Feel"
    r"|If you|Ask|Note|Explanation|Reason\w*|Check\w*|Question)\b|---)"
)
_YES_OR_NO = re.compile(r"\W*(?:yes|no|true|false)\b", re.IGNORECASE)
_LATEX_TEXT = re.compile(r"\\(?:text\w{0,6}|math(?:bf|rm|it)|mbox) ?\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_LATEX_SPACE = re.compile(r"(?<!\\)\\(?:[ ;]|q?quad\b)|~")
_MATH = re.compile(
    r"\\[\[(]((?:(?!\\[][()]).)*+)\\[])]|\$\$?(\s*+\\(?:\\.|[^$\\])*+)\$\$?", re.DOTALL
)
_VALUE_WORDS = 3  # up to this many, a line is a name or a quantity
_LINE_WORDS = 12  # past this many, it is the first paragraph of a longer text
_LINE_LENGTH = 400


def read_answer(text: str, *, whole: bool = False) -> str | None:
    r"""Return the answer that a reply declares, or None if it declares none.

    That is what follows its last `Answer:` or `####`; failing that, its last `\boxed{...}`;
    failing that, what follows its last "the answer is". Remarks after a short answer are left
    out. An answer of several lines, such as a poem, a list or a program, is returned whole.
    With `whole`, the answer is known to be a text, and nothing after its label is left out.
    """
    text = _before_invented_question(_with_plain_leads(text.replace(": ```", ":\n```")))
    lead, is_label = _last_lead(text)
    boxed = list(boxes(text))
    if lead is None or (boxed and not is_label):
        return _last_boxes(text, boxed)
    rest = _after(lead)
    answer = _fenced(rest.strip())
    if answer is not None:
        return answer or None
    if whole and is_label:
        return without_emphasis(rest.strip()) or None
    answer = _without_remarks(rest)
    # A label may head a whole worked solution, which ends in a box.
    within = list(boxes(answer))
    if not within and (_words(answer) > _LINE_WORDS // 2 or "\n" in answer):
        return _last_boxes(rest, list(boxes(rest))) or answer
    return _last_boxes(answer, within) or answer or None


def _with_plain_leads(text: str) -> str:
    r"""Take a lead out of LaTeX, so that `\[ \text{Answer: } 42 \]` reads as `Answer: 42`."""
    if "\\" not in text:
        return text

    def plain(match: re.Match[str]) -> str:
        has_lead = re.search(_ANSWER, match[1], re.IGNORECASE)
        return _LATEX_SPACE.sub(" ", match[1]) if has_lead else match[0]

    def unwrapped(match: re.Match[str]) -> str:
        inside = match[1] or match[2] or ""
        words = _LATEX_TEXT.sub(plain, inside)
        bare = _LATEX_SPACE.sub(" ", words).strip()
        return bare if words != inside and _LEAD.search(bare) else match[0]

    code, fence, prose = text.rpartition("```")
    prose = _LATEX_TEXT.sub(plain, _MATH.sub(unwrapped, prose))
    parts, end = [code, fence], 0
    for box in boxes(prose):
        if lead := _LEAD.search(box.content):
            parts += [prose[end : box.start], rf"\boxed{{{_without_remarks(_after(lead))}}}"]
            end = box.end
    return "".join([*parts, prose[end:]])


def _before_invented_question(text: str) -> str:
    """Cut a reply where, having answered, it sets itself another question and answers that."""
    if not _QUESTION.search(text):
        return text
    starts = [match.end() for match in _LEAD.finditer(text)] + [box.end for box in boxes(text)]
    if len(starts) < 2 or not (question := _QUESTION.search(text, min(starts))):
        return text
    before, after = text[: question.start()], text[question.start() :]
    # Questions on the way to a "final answer" are steps.
    are_steps = _FINAL.search(after) and not _FINAL.search(before)
    return text if are_steps or max(starts) < question.end() else before


def _last_lead(text: str) -> tuple[re.Match[str] | None, bool]:
    """Find what introduces the answer, and tell whether it is a label or just a phrase."""
    edges = [edge for block in fenced_blocks(text) for edge in (block.start, block.end)]
    end = len(text.rstrip("*_ \t\r\n"))

    def is_label(lead: re.Match[str]) -> bool:
        # In "Let me check the answer:", the word is no label.
        in_prose = _MID_SENTENCE.search(text, max(lead.start() - 8, 0), lead.start())
        return bool(lead["label"] and (lead["verb"] or not in_prose))

    lead = max(
        (lead for lead in _LEAD.finditer(text) if lead.end() < end),
        key=lambda lead: (is_label(lead), bisect(edges, lead.start()) % 2 == 0, lead.start()),
        default=None,
    )
    return lead, lead is not None and is_label(lead)


def _after(lead: re.Match[str]) -> str:
    """Return what follows a lead, without the stars that close it."""
    before, rest = lead.string[: lead.end()], lead.string[lead.end() :]
    if closing := re.match(r"[*_]{1,3}(?=\s)", rest):
        rest = rest[closing.end() :]
    elif before.rpartition("\n")[2].count("**") % 2:
        rest = rest.replace("**", "", 1)
    return _RESTATED.sub("", rest).partition("</answer>")[0]


def _last_boxes(text: str, boxed: list[Span]) -> str | None:
    """Return what the last box holds, with any that are listed along with it."""
    listed = boxed[-1:]
    for later, earlier in pairwise(reversed(boxed)):
        if not _BETWEEN_BOXES.fullmatch(text, earlier.end, later.start):
            break
        listed.append(earlier)
    return ", ".join(dict.fromkeys(box.content for box in reversed(listed))) or None


def _fenced(text: str) -> str | None:
    """Return the fenced blocks that a text opens with, or a single line without its fence."""
    blocks = [block for block in fenced_blocks(text) if block.content.strip()]
    if not blocks or blocks[0].start:
        return None
    content = blocks[0].content.strip()
    return content if len(blocks) == 1 and "\n" not in content else text[: blocks[-1].end].strip()


def _without_remarks(rest: str) -> str:
    """Cut what follows a label down to the answer. In doubt, keep it all."""
    text = rest.strip().removesuffix("\n```") if rest.count("```") == 1 else rest.strip()
    if displayed := _DISPLAYED.match(text):
        return (displayed[1] or displayed[2]).strip()
    line, _, below = text.partition("\n")
    line = line.strip()
    if _OPENS_TEXT.match(line):
        return without_emphasis(text)
    is_block = not rest.partition("\n")[0].strip()
    remark = _REMARK.search(line, 0, _LINE_LENGTH)
    head = line[: remark.start()] if remark else line
    is_item = _GOES_ON.match(line) and below.lstrip()[:1].isdigit()
    is_name = _words(head) == 1 or (head.istitle() and _words(head) <= _VALUE_WORDS)
    # "Run. The night is long," may open a poem; "42. That is six sevens." does not.
    is_whole = _is_value(head) or (is_name and not below.strip())
    if remark and is_whole and not is_item:
        return _tidy(head + "**" * (head.count("**") % 2))
    if not below.strip() or _are_remarks(line, below, is_block=is_block):
        return _tidy(line)
    return without_emphasis(text)


def _are_remarks(line: str, below: str, *, is_block: bool) -> bool:
    """Tell whether `line` is a whole answer and the lines `below` talk about it."""
    if len(line) > _LINE_LENGTH or _GOES_ON.search(line):
        return False
    following, _, further = below.strip().partition("\n")
    following = following.strip()
    is_apart = not below.partition("\n")[0].strip()
    is_sentence = bool(_SENTENCE.match(following))
    if _is_value(line):
        is_words = _words(line) <= 1 < _words(following) and not _is_value(following)
        return is_apart or is_sentence or is_words
    if is_block and line.endswith((".", "!", "?")):
        return False
    # A title has its text below it. A remark speaks of the answer, or to the reader.
    is_talk = _TALK.match(following) or line.strip("*.").casefold() in following.casefold()
    if not is_talk and not _YES_OR_NO.match(line) and (further or _words(line) > 1):
        return False
    if is_apart:
        is_aside = following[0].isupper() and not further
        most = _VALUE_WORDS if is_block else _LINE_WORDS
        return (is_sentence or is_aside) and _words(line) <= most
    return is_sentence and _words(line) <= (1 if is_block else _VALUE_WORDS)


def _tidy(line: str) -> str:
    """Take off emphasis, and the full stop after a value."""
    bare = without_emphasis(line.rstrip(".。")) if line.endswith(("*.", "`.")) else line
    bare = without_emphasis(bare)
    is_abbreviation = re.search(r"\.[^\W\d]?\.$", bare)
    return bare if is_abbreviation or _words(bare) > _VALUE_WORDS else bare.rstrip(".。")


def _is_value(text: str) -> bool:
    """Tell whether a text is a number, a formula or a choice's letter, with a few words at most."""
    return bool(_NUMBER_OR_LETTER.match(text)) and _words(text) <= _VALUE_WORDS


def _words(text: str) -> int:
    return len(_WORD.findall(text[:_LINE_LENGTH]))
