"""The best value against cost, as `assets/curve.js` plots it."""

from tot.core.calls import Call
from tot.core.usage import format_dollars, plural
from tot.engine.record import SearchRecord
from tot.export.explain.origins import spent_by_node
from tot.export.explain.values import Values


def curve_detail(result: SearchRecord, values: Values) -> dict[str, object] | None:
    """Describe each measured node as `[item, cost, value]`. With no price, cost is in tokens."""
    if not values.measured:
        return None
    dollars = result.usage.cost

    def cost(call: Call) -> float:
        return (call.usage.cost or 0.0) if dollars else call.usage.tokens

    def spell(amount: float) -> str:
        return format_dollars(amount) if dollars else plural(round(amount), "token")

    spent, total = spent_by_node(result, cost), dollars or result.usage.tokens
    return {
        "isLowerBetter": values.sign < 0,
        "total": total,
        "axis": ["$0" if dollars else "0", spell(total)],
        "points": [
            [node.id, round(spent.get(node, total), 9), float(node.metric or 0)]
            for node in values.measured
        ],
        "rises": [[node.id, spell(spent.get(node, total))] for node in values.rises],
    }
