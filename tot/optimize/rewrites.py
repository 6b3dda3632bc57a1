"""Reading a text that a model wrote out again, and noticing the parts that it left out."""

import re

from tot.optimize.edits import named_file
from tot.optimize.texts import join_files, read_text, split_files
from tot.parsing.markup import fenced_blocks

_DEFINITION = re.compile(
    r"^([ \t]*+)(?:(?:async|export|default|pub) )*(def|class|function|func|fn) (\w+)"
    r"(.*(?:\n(?:\1[ \t)}].*|[ \t]*$))*)",
    re.MULTILINE,
)
_CONSTANT = re.compile(r"^([A-Z][A-Z\d_]+) *[:=](.*)", re.MULTILINE)
_PLACEHOLDER = re.compile(
    r"""^\W*(?:\.\.\.|…)(?!\w) | :\ *\.\.\.$ | ^\W*the\ rest\ (?:is|stays|remains)
    | (?:\#|//|/\*|<!--|^\s*(?:--|[\[(;%]))
      (?: .*\b(?:unchanged|as\ before|omitted|(?:stays?|remains?)\ (?:as|the\ same))
        | \W*(?:(?:keep|the|all|your)\ )*(?:rest\ of|remainder|other|remaining|existing|previous)
          \ (?:\w+\ ){0,2}(?:code|file|class|module|function|method|line|import|text|prompt))""",
    re.IGNORECASE | re.VERBOSE,
)
_SENTENCE = re.compile(r"^[A-Z][a-z']*,?(?: \S+){2,}[.:!] *$", re.MULTILINE)


def read_files(reply: str, old: str) -> str | None:
    """Return the text in a reply. Of several files, those that it does not give stay."""
    files = split_files(old)
    if len(files) == 1:
        return read_text(reply, old)
    given: dict[str, str] = {}
    done = 0
    for block in fenced_blocks(reply, nested=True):
        heading, done = reply[done : reply.find("\n", block.start)], block.end
        if (inner := split_files(block.content)).keys() <= files.keys():
            given |= inner
        elif name := named_file(heading, files) or _most_alike(block.content, files):
            given[name] = max(block.content, given.get(name, ""), key=len)
    return join_files(files | given) if given else None


def _most_alike(text: str, files: dict[str, str]) -> str | None:
    """Return the file that has most of its lines in a text, if that is at least half of them."""
    lines = {name: set(file.split("\n")) - {""} for name, file in files.items() if file.strip()}
    shares = {name: len(own & set(text.split("\n"))) / len(own) for name, own in lines.items()}
    best = max(shares, key=shares.__getitem__, default="")
    return best if shares.get(best, 0) >= 0.5 else None


def is_cut_after_block(reply: str, old: str) -> bool:
    """Tell whether a token limit cut off only the talk after the text."""
    ends = [block.end for block in fenced_blocks(reply, nested=True)]
    return bool(ends) and ends[-1] < len(reply) and "```" not in old


def is_talk(reply: str, old: str) -> bool:
    """Tell whether a model that was to go on with a program spoke to the user."""
    return bool(_SENTENCE.match(reply.strip().rpartition("\n")[2])) and not _SENTENCE.search(old)


def has_placeholder(old: str, new: str) -> bool:
    """Tell whether a remark such as "# the rest is unchanged" stands where lines were."""
    before, after = set(old.split("\n")) - {""}, set(new.split("\n"))
    return bool(before - after) and any(_PLACEHOLDER.search(x[:200]) for x in after - before)


def definitions(text: str, owner: str = "") -> dict[str, str]:
    """Return the source of each function and method by name. A class has only its first line."""
    found = {}
    for _, kind, name, source in _DEFINITION.findall(text):
        found[owner + name] = source.partition("\n")[0] if kind == "class" else source
        if kind == "class":
            found |= definitions(source, f"{name}.")
    return found


def drops_definitions(old: str, new: str, reply: str) -> bool:
    """Tell whether a reply gives some of a program's definitions, and leaves others out.

    It may leave out a helper that its own code no longer uses, and what it says it removed.
    """
    removed = _words(" ".join(re.findall(r"(?i)\b(?:removed|deleted)\b(.*)", reply)))
    for name, text in split_files(old).items():
        written = split_files(new).get(name, "")
        before, after = (definitions(x) | dict(_CONSTANT.findall(x)) for x in (text, written))
        if not definitions(text).keys() & after.keys():
            continue
        lost = before.keys() - after.keys()
        sources = [before[each] for each in before.keys() & after.keys()]
        while lost and sources:
            needless = removed | (_words(" ".join(sources)) - _words(written))
            excused = {each for each in lost if needless.intersection(each.split("."))}
            lost, sources = lost - excused, [before[each] for each in excused]
        if lost:
            return True
    return False


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
