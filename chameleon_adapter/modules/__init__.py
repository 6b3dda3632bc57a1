"""The paper's thirteen modules."""

from collections.abc import Callable
from typing import Literal

from chameleon_adapter.inventory import Module
from chameleon_adapter.modules import language, lookups, programs, vision, web
from tot import Model
from tot.sandbox import DefaultSandbox, Sandbox


def standard_modules(
    *,
    search: web.SearchService | Literal[False] | None = None,
    vision_model: Model | Callable[[Model], Model] | None = None,
    sandbox: Sandbox | None = None,
    repairs: int = 1,
) -> list[Module]:
    """Make the standard inventory.

    Args:
        search: Where to search; by default Wikipedia. False leaves web search out.
        vision_model: The captioner's model, or a function from the search's model to it. By
            default, the search's own.
        sandbox: Where programs run; by default `DefaultSandbox()`.
        repairs: How often a failed program may go back to the model with its error.
    """
    searching = []
    if search is not False:
        searching = [language.query_generator, web.searcher(search or web.Wikipedia())]
    return [
        vision.captioner(vision_model),
        vision.detector(),
        language.knowledge_retrieval,
        *searching,
        lookups.row_lookup,
        lookups.column_lookup,
        language.table_verbalizer,
        *programs.program_modules(sandbox or DefaultSandbox(), repairs),
        language.solution_generator,
        language.answer_generator,
    ]
