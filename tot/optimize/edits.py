"""Reading a changed text, as edits or written out again. One that is in doubt is refused."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice

from tot.optimize.texts import indent_of, join_files, read_text, split_files
from tot.parsing.markup import fenced_blocks

HOW_TO_EDIT = """\
Reply with one or more edits in this form. Copy the old lines exactly, and enough of them to be \
found in only one place.
<<<<<<< SEARCH
old lines
=======
new lines
>>>>>>> REPLACE"""

_OPENING = re.compile(r"^[ \t]*[<-]{3,} ?SEARCH\b.*\n", re.MULTILINE | re.IGNORECASE)
_DIVIDER = re.compile(r"^[ \t]*={7}[ \t]*\n", re.MULTILINE)
_ANY_DIVIDER = re.compile(r"^[ \t]*={3,}[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^[ \t]*[>+]{3,} ?REPLACE\b", re.MULTILINE | re.IGNORECASE)
_HUNK = re.compile(r"^@@(?: .*)?\n((?:(?!--- .*\n\+\+\+ )(?:[ +\\-].*)?\n)*)", re.MULTILINE)
_OTHER_FORM = re.compile(
    r"^[ \t]*+(?:<{7}|>{7}|`{3,}(?:diff|patch)$|</?(?:search|old_str)>|[^\w\n]*+(?-i:SEARCH)\W*$)",
    re.MULTILINE | re.IGNORECASE,
)
_PATH = re.compile(r"[\w./-]*\w")
_LEAST_SIMILAR = 0.8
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


def has_edits(reply: str) -> bool:
    """Tell whether a reply tries to edit, in any form, rather than to give a whole text."""
    return any(form.search(reply) for form in (_OPENING, _CLOSING, _HUNK, _OTHER_FORM))


def apply_edits(text: str, reply: str) -> str | None:
    """Return `text` after a reply's edits; None if any of them is unclear, or has no one place."""
    names = list(split_files(text))
    if not (edits := _read_edits(reply)):
        return None
    for heading, old, new in edits:
        name = _named_file(heading, names)
        files = split_files(text) if name else {"": text}
        if (edited := _replace(files[name], old, new)) is None:
            return None
        if list(split_files(text := join_files(files | {name: edited}))) != names:
            return None
    return text


def _named_file(heading: str, names: Collection[str]) -> str:
    """Return the one file that the last line of words before a block names, or else ""."""
    lines = (line for line in reversed(heading.split("\n")) if not re.fullmatch(r"\W*|`+\w*", line))
    paths = _PATH.findall(next(lines, ""))
    paths += [path[2:] for path in paths if path.startswith(("a/", "b/", "./"))]
    named = [name for name in names if name in paths]
    named = named or [name for name in names if name.rpartition("/")[2] in paths]
    return named[0] if len(named) == 1 else ""


def _read_edits(reply: str) -> list[tuple[str, str, str]] | None:
    """Return the words before each edit, its old lines and its new lines."""
    heading, *parts = _OPENING.split(reply)
    edits, talk = [], [heading]
    for part in parts:
        body, *after = _CLOSING.split(part)
        dividers = list(_DIVIDER.finditer(body)) or list(_ANY_DIVIDER.finditer(body))
        # A line that looks like a divider is the text's own only if both sides have it.
        if len(after) != 1 or len(dividers) % 2 == 0:
            return None
        start, end = dividers[len(dividers) // 2].span()
        edits.append((talk[-1], body[:start], body[end:]))
        talk += after
    if parts:
        return None if any(map(has_edits, talk)) else edits
    parts = _HUNK.split(f"{reply}\n")
    for before, hunk in zip(parts[::2], parts[1::2], strict=False):
        lines = hunk.rstrip("\n").split("\n")
        old, new = ("".join(f"{x[1:]}\n" for x in lines if x[:1] in keep) for keep in (" -", " +"))
        edits.append((heading := before or heading, old, new))
    return None if _CLOSING.search(reply) else edits


def _replace(text: str, old: str, new: str) -> str | None:
    """Look for the same lines; then with other spacing; then inside a line; then with a slip."""
    lines, wanted, written = text.split("\n"), old.split("\n")[:-1], new.split("\n")[:-1]
    if not old.strip():
        return None
    if places := _places(lines, wanted):
        lines[places[0] : places[0] + len(wanted)] = written
        return "\n".join(lines) if len(places) == 1 else None
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    given = [line for line in wanted if line.strip()]
    theirs, ours = (["".join(x.split()) for x in xs if x.strip()] for xs in (lines, given))
    if not (places := _places(theirs, ours)):
        inside = re.split(rf"(?:(?<!\w)|(?!\w)){re.escape(old[:-1])}(?:(?!\w)|(?<!\w))", text)
        if len(inside) > 1:
            return new[:-1].join(inside) if len(inside) == 2 else None
        places = _places(theirs, ours, slips=1) if len(ours) > 1 else []
    if len(places) != 1:
        return None
    found = numbers[places[0] : places[0] + len(ours)]
    pairs = zip(theirs[places[0] :], ours, strict=False)
    if any(a != b and SequenceMatcher(None, a, b).ratio() < _LEAST_SIMILAR for a, b in pairs):
        return None
    for edge in (0, -1):  # blank lines around both sides are only layout
        while written and not wanted[edge].strip() and not written[edge].strip():
            del wanted[edge], written[edge]
    if (fitted := _like_the_text(written, given, [lines[number] for number in found])) is None:
        return None
    return "\n".join([*lines[: found[0]], *fitted, *lines[found[-1] + 1 :]])


def _places(lines: Sequence[str], wanted: Sequence[str], slips: int = 0) -> list[int]:
    """Return the first two places where no more than `slips` lines differ."""

    def differences(start: int) -> Iterator[bool]:
        return (True for offset, line in enumerate(wanted) if lines[start + offset] != line)

    starts = range(len(lines) - len(wanted) + 1)
    return list(islice((at for at in starts if not any(islice(differences(at), slips, None))), 2))


def _like_the_text(written: list[str], given: list[str], actual: list[str]) -> list[str] | None:
    """Undo in the new lines what the model changed in copying `actual` as `given`."""
    pairs = {(indent_of(a), indent_of(b)) for a, b in zip(given, actual, strict=True)}
    indents, copies = dict(pairs), dict(zip(given, actual, strict=True))
    lost, has = indent_of(given[0]), indent_of(actual[0])
    if all(a == b for a, b in pairs) or lost != has == indent_of("\n".join(written)):
        return [indent_of(x) + copies.get(x, x).lstrip() if x.strip() else x for x in written]
    # One line cannot show whether all lines were shifted, or only the first lost its indent.
    is_shifted = len(given) > 1 and all(b == has + a.removeprefix(lost) for a, b in pairs)
    fitted = []
    for line in written:
        indent = indent_of(line)
        if is_shifted and indent.startswith(lost):
            indents[indent] = has + indent.removeprefix(lost)
        if line.strip() and (indent not in indents or len(pairs) > len(dict(pairs))):
            return None
        fitted.append(copies.get(line, indents[indent] + line.lstrip()) if line.strip() else line)
    return fitted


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
        elif name := _named_file(heading, files) or _most_alike(block.content, files):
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
