"""The planner: a model writes plans from the inventory, and code checks and repairs them."""

from collections import Counter
from collections.abc import Sequence

from chameleon_adapter import prompts
from chameleon_adapter.inventory import Inventory
from chameleon_adapter.plans import find_fault, givers, read_plan, repair
from chameleon_adapter.state import ModulePlan, Query
from tot import Context

MAX_REPEATS = 3
"""How often one module may run in a plan that a model wrote."""


async def sample_plans(
    query: Query,
    inventory: Inventory,
    defaults: Sequence[tuple[str, ...]],
    samples: int,
    ctx: Context,
) -> list[ModulePlan]:
    """Sample plans, the commonest first. The default plans follow, as cross-checks or reserves."""
    replies = await ctx.complete(
        write_prompt(query, inventory, defaults),
        samples,
        temperature=0.7 if samples > 1 else 0.0,
        max_tokens=60 if ctx.model.small else 300,
        grammar=_grammar(inventory) if ctx.model.small else None,
    )
    votes: Counter[tuple[str, ...]] = Counter()
    for reply in replies:
        # A small model repeats a module only because it is stuck in a loop.
        names = _limit_repeats(
            read_plan(reply.text, inventory), 1 if ctx.model.small else MAX_REPEATS
        )
        fault = find_fault(names, inventory, query.has)
        plan = tuple(names) if fault is None else repair(names, inventory, query.has)
        if plan is None:
            ctx.unparsed(reply)
            continue
        if fault is not None:
            ctx.note(f"A plan was repaired, because {fault}. It is now {ModulePlan(plan)}.")
        votes[plan] += 1
    if not votes:
        ctx.note("The planner gave no usable plan, so the default took its place.")
        votes[defaults[0]] = 1
    if query.table:
        votes = _with_cross_check(votes, defaults, ctx.model.small)
    reserves = [ModulePlan(plan, votes=0) for plan in defaults if plan not in votes]
    return [*(ModulePlan(plan, count) for plan, count in votes.most_common()), *reserves]


def uses_program(modules: Sequence[str]) -> bool:
    """Tell whether a plan takes its answer from a program, and not from a solution in words."""
    solvers = [name for name in modules if name in ("program_executor", "solution_generator")]
    return solvers[-1:] == ["program_executor"]


def _limit_repeats(names: Sequence[str], most: int) -> list[str]:
    seen = Counter[str]()
    kept = []
    for name in names:
        seen[name] += 1
        if seen[name] <= most:
            kept.append(name)
    return kept


def _with_cross_check(
    votes: Counter[tuple[str, ...]], defaults: Sequence[tuple[str, ...]], small: bool
) -> Counter[tuple[str, ...]]:
    """See to it that both a program and a solution in words run.

    A small model's plans are weaker than the plain ones, so the plain program wins a tie.
    """
    checks = {uses_program(plan): plan for plan in reversed(defaults)}
    if small:
        return Counter(dict.fromkeys([*reversed(checks.values()), *votes], 1))
    planned = set(map(uses_program, votes))
    return votes + Counter(plan for kind, plan in checks.items() if kind not in planned)


def write_prompt(query: Query, inventory: Inventory, examples: Sequence[tuple[str, ...]]) -> str:
    """Describe the modules and their constraints, and then the question, without its table."""
    lines = [prompts.PLAN, ""]
    for name, step in inventory.items():
        earlier = [
            " or ".join(givers(need, inventory)) for need in step.needs if need not in query.has
        ]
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
