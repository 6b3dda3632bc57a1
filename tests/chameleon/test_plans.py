import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chameleon_adapter import standard_modules
from chameleon_adapter.inventory import usable_modules
from chameleon_adapter.plans import find_fault, read_plan, repair, split_plan
from tests.chameleon.support import QUERY
from tot import Image

FULL = replace(QUERY, image=Image(b"x"))
MODULES = [replace(each, unavailable=None) for each in standard_modules()]
INVENTORY, _ = usable_modules(MODULES, FULL)
PLAN = ["row_lookup", "solution_generator", "answer_generator"]
names = st.sampled_from(list(INVENTORY))


def test_there_are_thirteen_modules():
    assert len(INVENTORY) == 13


@pytest.mark.parametrize(
    "reply",
    [
        '["Row_Lookup", "Solution_Generator", "Answer_Generator"]',
        "Sure!\n```python\nmodules = ['row_lookup', 'solution_generator', 'answer_generator']\n```",
        "1. **Row Lookup**: cut it\n2. Solution Generator\n3. Answer-Generator",
        "We need no web_search.\nPlan: row_lookup → solution_generator → answer_generator",
        "Not [web_search] but [row_lookup, solution_generator, answer_generator] (see [1])",
        '["row_lookup", "solution_generator", "answer_generator"',
    ],
)
def test_a_plan_is_read_as_models_write_it(reply):
    assert read_plan(reply, INVENTORY) == PLAN


@pytest.mark.parametrize("joint", [",", ", ", " ", " -> ", " → ", "\n"])
def test_a_plan_is_read_as_people_type_it(joint):
    assert split_plan(joint.join(PLAN)) == PLAN


@pytest.mark.parametrize(
    ("plan", "repaired"),
    [
        ("answer_generator solution_generator", "solution_generator answer_generator"),
        ("web_search", "query_generator web_search solution_generator answer_generator"),
        ("row_lookup row_lookup", "row_lookup row_lookup solution_generator answer_generator"),
        (
            "program_executor program_verifier",
            "program_generator program_verifier program_executor answer_generator",
        ),
    ],
)
def test_repairs(plan, repaired):
    assert repair(plan.split(), INVENTORY, FULL.has) == tuple(repaired.split())


@given(st.lists(names | st.text(max_size=5)))
def test_a_repaired_plan_is_valid_keeps_the_known_modules_and_needs_no_more_repair(plan):
    repaired = repair(plan, INVENTORY, FULL.has)
    known = set(plan) & set(INVENTORY) - {"answer_generator"}
    assert (repaired is None) == (not known)
    if repaired:
        assert find_fault(repaired, INVENTORY, FULL.has) is None
        assert known <= set(repaired)
        assert repair(repaired, INVENTORY, FULL.has) == repaired


@given(st.lists(names, min_size=1), st.text())
def test_a_list_is_found_after_any_preamble(plan, preamble):
    assert read_plan(f"{preamble}\n{json.dumps(plan)}", INVENTORY) == plan


@pytest.mark.parametrize("piece", ["[", "[a", "plan:", "row_", " "])
def test_a_long_reply_without_a_plan_gives_none(piece):
    assert read_plan(piece * 50_000, INVENTORY) == []
