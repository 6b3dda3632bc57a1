"""Tiny maps that log what a strategy asks for: `S` for a draw from S, `a?` for a verdict on a."""

from tot import Task, Thought, solve


class Map:
    """`edges` gives a state's children as letters; `|` parts one draw from the next.

    A score may be a list, with one entry for each time the state is judged. `G` is the goal.
    """

    def __init__(self, edges, scores=None, *, priors=(), rechecks=0, votes=False, **options):
        self.asked = []

        async def generator(state, ctx):
            draws = edges.get(state, "").split("|")
            letters = draws[min(self.asked.count(state), len(draws) - 1)]
            self.asked.append(state)
            return [Thought(x, x, prior=dict(priors).get(x)) for x in letters]

        async def evaluator(states, ctx):
            given = []
            for state in states:
                score = (scores or {}).get(state, 0.5)
                turn = self.asked.count(f"{state}?")
                given.append(score[turn] if isinstance(score, list) else score)
                self.asked.append(f"{state}?")
            return given

        evaluator.independent, evaluator.relative, evaluator.rechecks = not votes, votes, rechecks
        defaults = {"depth": 3, "verify": is_goal, "evaluator": evaluator}
        if "verify" not in options:
            defaults["is_final"] = lambda state: state == "G"
        self.task = Task(root="S", generator=generator, **(defaults | options))

    async def walk(self, strategy, **options):
        """Return the log and the answer's path, or None for a path if there is no answer."""
        self.result = await solve(self.task, strategy=strategy, **options)
        path = "".join(thought.text for thought in self.result.path)
        return " ".join(self.asked), path if self.result.answer else None

    @property
    def dropped(self):
        return {node.state: node.dropped for node in self.result.nodes if node.dropped}


async def is_goal(state):
    return state == "G"
