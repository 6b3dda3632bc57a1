"""Chameleon (Lu et al., arXiv:2304.09842) on the `tot` engine: a plan is a path."""

from chameleon_adapter.inventory import Module, module
from chameleon_adapter.modules import standard_modules
from chameleon_adapter.modules.web import Hit, SearchService, SearXNG, Tavily, Wikipedia
from chameleon_adapter.pictures import read_image
from chameleon_adapter.scienceqa import ScienceQADomain
from chameleon_adapter.state import Query, State
from chameleon_adapter.tables import Table
from chameleon_adapter.tabmwp import TabMWPDomain
from chameleon_adapter.task import Chameleon

__all__ = [
    "Chameleon",
    "Hit",
    "Module",
    "Query",
    "ScienceQADomain",
    "SearXNG",
    "SearchService",
    "State",
    "TabMWPDomain",
    "Table",
    "Tavily",
    "Wikipedia",
    "module",
    "read_image",
    "standard_modules",
]
