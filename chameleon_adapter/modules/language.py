"""The modules that are one prompt each, and the answer generator."""

from chameleon_adapter import examples, prompts
from chameleon_adapter.answers import read_answer
from chameleon_adapter.inventory import module
from chameleon_adapter.state import State
from tot import Completion, Context, ModelError
from tot.parsing import read_lines


async def ask(ctx: Context, instruction: str, problem: str, *, small_tokens: int) -> Completion:
    """Get the model's likeliest reply. Variety comes from the plans, not from within one."""
    [reply] = await ctx.complete(
        f"{instruction}\n\n{problem}",
        temperature=0.0,
        max_tokens=small_tokens if ctx.model.small else 1024,
    )
    return reply


def _cache_reply(state: State, key: str, reply: Completion) -> State:
    """Cache a reply, unless it is empty: the plan can go on without it."""
    text = reply.finished_text.strip() or reply.text.strip()
    return state.put(key, text) if text else state


@module(gives="knowledge")
async def knowledge_retrieval(state: State, ctx: Context) -> State:
    """Recalls facts and rules, for a question that needs background."""
    reply = await ask(ctx, prompts.KNOWLEDGE, prompts.problem(state, max_rows=20), small_tokens=80)
    return _cache_reply(state, "knowledge", reply)


@module(gives="query")
async def query_generator(state: State, ctx: Context) -> str:
    """Writes keywords for a web search."""
    problem = prompts.problem(state, max_rows=20)
    reply = await ask(ctx, prompts.SEARCH_QUERY, problem, small_tokens=24)
    line = next(iter(read_lines(reply.text)), "")
    label, _, rest = line.partition(":")
    if label.strip("* ").casefold() in ("keywords", "query", "search query"):
        line = rest
    if keywords := line.strip("\"'`* "):
        return keywords
    ctx.unparsed(reply)
    return " ".join(state.query.question.split())


@module(needs="table", gives="table_in_words")
async def table_verbalizer(state: State, ctx: Context) -> State:
    """Puts a small table that is hard to read into words."""
    reply = await ask(ctx, prompts.VERBALIZE, prompts.problem(state), small_tokens=80)
    return _cache_reply(state, "table_in_words", reply)


@module(gives="solution")
async def solution_generator(state: State, ctx: Context) -> str:
    """Reasons to the answer in words."""
    problem, limit = prompts.problem(state), prompts.SMALL_SOLUTION_TOKENS
    if state.query.table and examples.suit(ctx.model):
        turn = {"role": "user", "content": f"{problem}\n\n{prompts.SOLUTION_CUE}"}
        [reply] = await ctx.complete(
            [*examples.solutions(), turn], temperature=0.0, max_tokens=limit
        )
    else:
        reply = await ask(ctx, prompts.SOLUTION, problem, small_tokens=limit)
    solution = reply.finished_text.strip()
    if reply.truncated and "answer" not in solution.casefold():
        raise ModelError("the token limit cut the solution short", kind="request")
    if read_answer(solution, state.query) is None:
        ctx.unparsed(reply)
    return solution


@module(needs="solution", gives="answer")
async def answer_generator(state: State, ctx: Context) -> str:
    """Takes the answer from the result."""
    solution = state.get("solution") or ""
    answer = read_answer(solution, state.query)
    if answer is None:
        raise ModelError(f"no answer could be read from {solution[-80:]!r}", kind="request")
    return answer
