"""The generator: it words each move for the model, and reads the candidate in the reply."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tot.core.calls import Completion, Sampling
from tot.core.tree import Node, Thought
from tot.core.usage import estimate_tokens
from tot.engine.context import Context
from tot.models.base import Model
from tot.optimize import texts
from tot.optimize.edits import HOW_TO_EDIT, apply_edits, has_edits
from tot.optimize.frame import Frame, plain
from tot.optimize.moves import Move, Text

_LONG_TEXT = 1_500  # characters; below this, edits save too little to be worth their failures
_REPLY_TOKENS, _SMALL_REPLY_TOKENS, _SMALL_STEP_TOKENS = 2_048, 384, 60
_TEMPERATURE = 0.9
_SAMPLES_UNORDERED = 4
_DEFINITION = re.compile(r"(?:def|class) .*:\n|\w+ =")
# An empty reply could be a blank line or the end, and a small model gives one far too soon.
_ONE_LINE = r'root ::= [^\n`] [^\n]* "\n"'
_FINISHED = "FINISHED"

_ASK = {
    "draft": "Write a better version, in a different way.",
    "revision": "Change it so that it scores better.",
    "merge": "Write one version that has what is good in both, and scores better than either.",
}


class _Ask(NamedTuple):
    """A request, and how to find the new text in a reply to it."""

    prompt: str
    sampling: Sampling
    read: Callable[[Completion], str | None]


@dataclass(frozen=True, kw_only=True)
class Writer:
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
            written = ask.read(reply)
            if written and written.strip() and (new := self.frame.fit(written)):
                move.thoughts.append(Thought(new, new, sources=sources, kind=move.kind))
            else:
                move.failed_edits += has_edits(reply.text)
                ctx.unparsed(reply)
        return move.thoughts

    def _whole_text(self, move: Move, model: Model) -> _Ask:
        old = plain(move.parent.state or "")
        parts = [self.goal]
        if move.other is not None:
            parts.append(self._show("Another version", move.other))
        if old:
            parts += self._show("The current version", move.parent), _ASK[move.kind]
        if self.frame.gaps:
            parts.append("Change only the lines between the START and END marks.")
        usual = _SMALL_REPLY_TOKENS if model.small else _REPLY_TOKENS
        sampling: Sampling = {"max_tokens": self.max_tokens or usual + 2 * estimate_tokens(old)}
        what = "only the new lines between the marks" if self.frame.gaps == 1 else "the whole text"
        if len(old) > _LONG_TEXT and move.edits and not model.small:
            parts.append(HOW_TO_EDIT)
        elif not model.small:
            parts.append(f"Reply with {what} in one fenced block.")
        elif old and not texts.is_prose(old) and "```" not in old and "prefill" in model.supports:
            # Left free, a small model explains at length, and renames what it is to define.
            parts.append(f"Reply with {what}.")
            opening = _DEFINITION.match(old) if not self.frame.gaps else None
            sampling |= {"prefill": f"```\n{opening[0] if opening else ''}", "stop": ("```",)}
        else:
            parts.append(f"Reply with {what}, and nothing else.")
            sampling |= {"stop": () if "```" in old else ("```\n\n",)}
        return _Ask(
            "\n\n".join(parts),
            sampling,
            partial(_read_whole, old, sampling.get("prefill"), self.read),
        )

    def _show(self, title: str, node: Node[Text]) -> str:
        direction = "lower" if self.minimize else "higher"
        score = (
            "It failed."
            if node.metric is None
            else f"Its score is {node.metric:.10g}; {direction} is better."
        )
        return "\n".join(
            [f"{title}:", texts.fenced(plain(node.state or "")), score, *node.verdicts]
        )

    def _next_step(self, move: Move, model: Model) -> _Ask:
        old, feedback = plain(move.parent.state or "").rstrip(), move.parent.verdicts
        sampling: Sampling
        if model.small and "prefill" in model.supports:
            # A small model cannot write one step on request, but it can go on with its own reply.
            sampling = {"max_tokens": _SMALL_STEP_TOKENS, "prefill": old or None, "stop": (".",)}
            if move.by_line:
                so_far = f"```\n{old}\n" if old else "```\n"
                sampling |= {"prefill": so_far, "stop": ("\n", "```"), "grammar": _ONE_LINE}
            prompt = "\n\n".join([self.goal, *feedback])
        else:
            sampling = {"max_tokens": self.max_tokens or _REPLY_TOKENS}
            step = f"{'next' if old else 'first'} {'line' if move.by_line else 'sentence'}"
            ask = f"Write only the {step}. If the text is complete, reply {_FINISHED}."
            shown = [f"The text so far:\n{texts.fenced(old)}"] if old else []
            prompt = "\n\n".join([self.goal, *shown, *feedback, ask])

        def read(reply: Completion) -> str | None:
            step = texts.read_text(reply.text, "")
            if reply.truncated:
                return None
            if step.strip(" \n.") in ("", _FINISHED):
                return old
            if sampling.get("stop") == (".",):
                step = texts.with_full_stop(step)
            return texts.joined(old, step, by_line=move.by_line)

        return _Ask(prompt, sampling, read)


def _read_whole(
    old: str, prefill: str | None, read: Callable[[str], str | None] | None, reply: Completion
) -> str | None:
    text = plain((prefill or "") + reply.text)
    if has_edits(text):
        return None if reply.truncated else apply_edits(old, text)
    # Half a text may still score, and it was paid for.
    text = texts.finished_part(text) if reply.truncated else text
    return (read(text) if read else None) or texts.read_text(text, old)
