"""The generator: it words each move for the model, and reads the candidate in the reply."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from tot.core.calls import Completion, Sampling
from tot.core.tree import Node, Thought
from tot.core.usage import estimate_tokens
from tot.engine.context import Context
from tot.models.base import Model
from tot.optimize import edits, texts
from tot.optimize.edits import HOW_TO_EDIT, apply_edits, has_edits
from tot.optimize.frame import Frame

Text: TypeAlias = str | None
"""A state. Only the root of a task with no start is None."""

Kind: TypeAlias = Literal["draft", "revision", "merge", "step"]

_LONG_TEXT = 1_500  # characters; below this, edits save too little to be worth their failures
_REPLY_TOKENS, _SMALL_REPLY_TOKENS, _SMALL_STEP_TOKENS = 2_048, 384, 60
_TEMPERATURE = 0.9
_SAMPLES_UNORDERED = 4
# A line end and the indent after it are one token, so a prefill that ended the line would get tabs.
_DEFINITION = re.compile(r"(?:def|class) .*:(?=\n)|\w+ =")
# An empty reply could be a blank line or the end, and a small model gives one far too soon.
_ONE_LINE = r'root ::= [^\n`] [^\n]* "\n"'
_FULL_STOPS = (". ", ".\n")  # not one inside a number or a name
_FINISHED = "FINISHED"
_NAME_THE_FILE = "Put the name of its file on the line before each edit."
_WHOLE_FILES = "Reply with each file that you change, whole, in a fenced block under its name."
_NAME_REMOVALS = ' If you remove a definition, write "Removed NAME." after the block.'

_ASK = {
    "draft": "Write a better version, in a different way.",
    "revision": "Change it so that it scores better.",
    "merge": "Write one version that has what is good in both, and scores better than either.",
}


@dataclass(eq=False)
class Move:
    """An order for new candidates. The writer fills in the last two fields.

    Attributes:
        kind: A fresh draft, a revision of `parent`, a merge with `other`, or its next step.
        model: Which of the task's models writes.
        count: How many samples.
        first: The number of the first of them.
        edits: Whether a long text may be changed by edits, rather than be written again.
        by_line: Whether a step is a line, rather than a sentence.
        mistakes: With examples, the feedback on the worst few of `parent`'s and `other`'s.
        thoughts: What was made, copies included.
        failed_edits: How many replies had edits that could not be applied.
    """

    kind: Kind
    parent: Node[Text]
    other: Node[Text] | None = None
    model: int = 0
    count: int = 1
    first: int | None = None
    edits: bool = True
    by_line: bool = False
    mistakes: dict[Node[Text], Sequence[str]] = field(default_factory=dict)
    thoughts: list[Thought[Text]] = field(default_factory=list)
    failed_edits: int = 0

    @property
    def name(self) -> tuple[object, ...]:
        """What the moves that send the same request have in common."""
        return self.kind, self.parent, self.other, self.model

    def feedback(self, node: Node[Text]) -> Sequence[str]:
        """Return what the model is to be told about `parent` or `other`."""
        return self.mistakes.get(node, node.verdicts)


class _Ask(NamedTuple):
    """A request, and how to find the new text in a reply to it."""

    prompt: str
    sampling: Sampling
    read: Callable[[Completion], str | None]


@dataclass(frozen=True, kw_only=True)
class CandidateWriter:
    """Makes candidates; `optimize_task` describes the settings."""

    goal: str
    frame: Frame
    minimize: bool
    models: Sequence[object]
    max_tokens: int | None
    read: Callable[[str], str | None] | None = None

    async def __call__(self, text: Text, ctx: Context) -> list[Thought[Text]]:
        """Make the move that the strategy ordered. With no order, draft and then revise."""
        move: Move = ctx.order or Move(
            "revision" if ctx.depth else "draft", ctx.node, count=_SAMPLES_UNORDERED
        )
        model = await ctx.open(self.models[move.model])
        ask = (self._next_step if move.kind == "step" else self._whole_text)(move, model)
        sampling: Sampling = {"temperature": _TEMPERATURE, **ask.sampling}
        replies = await ctx.complete(
            ask.prompt, move.count, model=model, partial=True, first=move.first, **sampling
        )
        sources = (move.parent.id, move.other.id) if move.other else ()
        for reply in replies:
            if new := await ctx.call(ask.read, reply):
                move.thoughts.append(Thought(new, new, sources=sources, kind=move.kind))
            else:
                move.failed_edits += HOW_TO_EDIT in ask.prompt
                ctx.unparsed(reply)
        return move.thoughts

    def _whole_text(self, move: Move, model: Model) -> _Ask:
        old = texts.plain(move.parent.state or "")
        has_files = len(texts.split_files(old)) > 1
        parts = [self.goal]
        if move.other is not None:
            parts.append(self._show("Another version", move, move.other))
        if old:
            parts += self._show("The current version", move, move.parent), _ASK[move.kind]
        if self.frame.gaps:
            parts.append("Change only the lines between the START and END marks.")
        usual = _SMALL_REPLY_TOKENS if model.small else _REPLY_TOKENS
        sampling: Sampling = {"max_tokens": self.max_tokens or usual + 2 * estimate_tokens(old)}
        what = "only the new lines between the marks" if self.frame.gaps == 1 else "the whole text"
        wants_edits = (len(old) > _LONG_TEXT or has_files) and move.edits and not model.small
        if wants_edits:
            parts.append(f"{HOW_TO_EDIT}\n{_NAME_THE_FILE}" if has_files else HOW_TO_EDIT)
        elif has_files:
            parts.append(_WHOLE_FILES)
        elif not model.small:
            removals = _NAME_REMOVALS if len(edits.definitions(old)) > 1 else ""
            parts.append(f"Reply with {what} in one fenced block.{removals}")
        elif old and not texts.is_prose(old) and "```" not in old and "prefill" in model.supports:
            # Left free, a small model explains at length, and renames what it is to define.
            parts.append(f"Reply with {what}.")
            opening = _DEFINITION.match(old) if not self.frame.gaps else None
            sampling |= {"prefill": f"```\n{opening[0] if opening else ''}", "stop": ("```",)}
        else:
            parts.append(f"Reply with {what}, and nothing else.")
            sampling |= {"stop": () if "```" in old else ("```\n\n",)}
        read = partial(self._read_version, old, sampling.get("prefill") or "", wants_edits)
        return _Ask("\n\n".join(parts), sampling, read)

    def _read_version(
        self, old: str, prefill: str, wants_edits: bool, reply: Completion
    ) -> str | None:
        """Return the candidate in a reply, unless it may have lost a part of the `old` text."""
        if prefill.endswith(":") and not reply.text.startswith("\n"):
            prefill += "\n"
        text = texts.plain(prefill + reply.text)
        is_edit = has_edits(text) and (wants_edits or not has_edits(old))
        if reply.truncated and not is_edit and texts.count_steps(self.frame.start) <= 1:
            text = texts.finished_part(text)  # there is nothing to lose, and it was paid for
        elif reply.truncated and (is_edit or not edits.is_cut_after_block(text, old)):
            return None
        if is_edit:
            written = apply_edits(old, text)
        elif prefill and edits.is_talk(reply.text, old):
            return None
        else:
            written = (self.read and self.read(text)) or edits.read_files(text, old)
        if not (written and written.strip() and (new := self.frame.fit(written))):
            return None
        if is_edit:  # the frame would undo an edit outside the marks, and keep the others
            is_whole = written.split() == new.split()
        else:
            is_snippet = wants_edits and 2 * len(new) < len(old)
            is_whole = not (is_snippet or edits.drops_definitions(old, texts.plain(new), text))
        return new if is_whole and not edits.has_placeholder(old, texts.plain(new)) else None

    def _show(self, title: str, move: Move, node: Node[Text]) -> str:
        direction = "lower" if self.minimize else "higher"
        score = (
            "It failed."
            if node.metric is None
            else f"Its score is {node.metric:.10g}; {direction} is better."
        )
        files = texts.split_files(texts.plain(node.state or ""))
        shown = (f"{name}\n{texts.fenced(text)}".lstrip() for name, text in files.items())
        return "\n".join([f"{title}:", *shown, score, *move.feedback(node)])

    def _next_step(self, move: Move, model: Model) -> _Ask:
        old = begun = texts.plain(move.parent.state or "").rstrip()
        feedback = move.feedback(move.parent)
        sampling: Sampling
        if model.small and "prefill" in model.supports:
            # A small model cannot write one step on request, but it can go on with its own reply.
            if move.by_line:
                so_far = f"```\n{old}\n" if old else "```\n"
                sampling = {"prefill": so_far, "stop": ("\n", "```"), "grammar": _ONE_LINE}
            else:
                begun += texts.next_number(old)  # or the step would end at that full stop
                sampling = {"prefill": begun or None, "stop": _FULL_STOPS}
            sampling["max_tokens"] = _SMALL_STEP_TOKENS
            prompt = "\n\n".join([self.goal, *feedback])
        else:
            sampling = {"max_tokens": self.max_tokens or _REPLY_TOKENS}
            step = f"{'next' if old else 'first'} {'line' if move.by_line else 'sentence'}"
            ask = f"Write only the {step}. If the text is complete, reply {_FINISHED}."
            shown = [f"The text so far:\n{texts.fenced(old)}"] if old else []
            prompt = "\n\n".join([self.goal, *shown, *feedback, ask])

        def read(reply: Completion) -> str | None:
            step = texts.read_text(reply.text, "")
            if old and step.lstrip().startswith(old.lstrip()):  # it wrote the text again
                step = step.lstrip().removeprefix(old.lstrip())
            if step.strip(" \n.") in ("", _FINISHED):
                return None if reply.truncated else self.frame.fit(old)
            if sampling.get("stop") == _FULL_STOPS:
                step = texts.first_sentence(step, is_cut=reply.truncated)
            elif reply.truncated:
                return None
            return step and self.frame.fit(texts.joined(begun, step, by_line=move.by_line))

        return _Ask(prompt, sampling, read)
