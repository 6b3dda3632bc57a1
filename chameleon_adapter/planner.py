"""The planner: a model writes plans from the inventory, and code holds them to its constraints."""

from collections import Counter
from collections.abc import Sequence

from chameleon_adapter import prompts
from chameleon_adapter.inventory import Inventory
from chameleon_adapter.plans import find_fault, givers, read_plan, repair
from chameleon_adapter.state import Plan, Query
from tot import Context


async def draw_plans(
    query: Query,
    inventory: Inventory,
    defaults: Sequence[tuple[str, ...]],
    samples: int,
    ctx: Context,
) -> list[Plan]:
    """Sample plans, the commonest first. The default plans follow them, as reserves."""
    replies = await ctx.complete(
        write_prompt(query, inventory, defaults),
        samples,
        temperature=0.7 if samples > 1 else 0.0,
        max_tokens=60 if ctx.model.small else 300,
        grammar=_grammar(inventory) if ctx.model.small else None,
    )
    votes: Counter[tuple[str, ...]] = Counter()
    for reply in replies:
        names = read_plan(reply.text, inventory)
        fault = find_fault(names, inventory, query.has)
        plan = tuple(names) if fault is None else repair(names, inventory, query.has)
        if plan is None:
            ctx.unparsed(reply)
            continue
        if fault is not None:
            ctx.note(f"A plan was repaired, because {fault}. It is now {Plan(plan)}.")
        votes[plan] += 1
    if not votes:
        ctx.note("The planner gave no usable plan, so the default took its place.")
        votes[defaults[0]] = 1
    reserves = [Plan(plan, votes=0) for plan in defaults if plan not in votes]
    return [*(Plan(plan, count) for plan, count in votes.most_common()), *reserves]


def write_prompt(query: Query, inventory: Inventory, examples: Sequence[tuple[str, ...]]) -> str:
    """Describe the modules and their constraints, and then the query without its bulk."""
    lines = [prompts.PLAN, ""]
    for name, step in inventory.items():
        earlier = [" or ".join(givers(need, inventory)) for need in step.needs]
        rules = [f"Needs {names} before it." for names in earlier if names]
        rules += [f"Never before {other}." for other in step.after if other in inventory]
        rules += ["Ends every plan."] if step.gives == "answer" else []
        lines.append(" ".join([f"- {name}: {step.description}", *rules]))
    lines += ["", "Plans that often work:", *(f"[{', '.join(plan)}]" for plan in examples), ""]
    if query.table:
        lines.append(f"Table: {len(query.table.rows)} rows, {query.table.width} columns")
    if query.image:
        lines.append("The question comes with a picture.")
    return "\n".join([*lines, prompts.question(query)])


def _grammar(inventory: Inventory) -> str:
    last = givers("answer", inventory)
    steps = " | ".join(f'"{name}, "' for name in inventory if name not in last)
    ends = " | ".join(f'"{name}]"' for name in last)
    return f'root ::= "[" ({steps}){{1,5}} ({ends})'
