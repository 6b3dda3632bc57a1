"""A schema that anyone wrote is checked rightly, soon, and without fetching."""

import json

import pytest

from tot import InputError
from tot.parsing.schema import JsonSchema

SENTENCE = "The quick brown fox jumps over the lazy dog near the river bank."
DRAFT = "http://json-schema.org/draft-0%d/schema#"
SIDES = {"left": {"$ref": "#"}, "right": {"$ref": "#"}}
OPERATIONS = [{"type": "object", "properties": {**SIDES, "op": {"const": name}}} for name in "+-*/"]
EXPRESSION = {"anyOf": [*OPERATIONS, {"type": "number"}]}


def nested(leaf, depth):
    for _ in range(depth):
        leaf = {"left": leaf, "right": 1, "op": "/"}
    return leaf


def doubling(keyword):
    """Each of 60 definitions names the next twice."""
    links = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    return {"$ref": "#/$defs/0", "$defs": {**links, "60": {"type": "number"}}}


@pytest.mark.parametrize(
    ("schema", "fit", "unfit"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.995),
        (
            {"$schema": DRAFT % 7, "items": [{"type": "number"}], "additionalItems": False},
            [1],
            [1, 2],
        ),
        ({"$schema": DRAFT % 7, "dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"$schema": DRAFT % 4, "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"$schema": DRAFT % 6, **doubling("anyOf")}, 1, "x"),
        ({"items": [{"type": "number"}, {"type": "string"}]}, [1, "a"], [1, 2]),
        ({"multipleOf": 0.1}, 0.3, 0.35),
        ({"pattern": r"^\p{L}+$"}, "naïve", "r2"),
        ({"pattern": r"^(?<year>\d{4})$"}, "2024", "2024\n"),
        ({"pattern": r"^\d$"}, "3", "٣"),
        ({"pattern": r"^(?=.*\d)\w+$"}, "a1", "ab"),
        ({"pattern": r"^(\w)\1$"}, "aa", "ab"),
        ({"properties": {"pattern": {"type": "string"}}}, {"pattern": "("}, {"pattern": 1}),
        ({"$ref": "#/$defs/n", "allOf": [{"minimum": 1}], "$defs": {"n": {"maximum": 2}}}, 2, 0),
        (
            {"$ref": "#/$defs/a", "unevaluatedProperties": False, "$defs": {"a": OPERATIONS[0]}},
            {"op": "+"},
            {"other": "+"},
        ),
        # A backtracking or recursive validator never finishes these.
        ({"pattern": r"^(\w+\s?)*$"}, SENTENCE[:-1], SENTENCE),
        ({"pattern": r"^(?!x)(\w+\s?)*(?<!y)$"}, SENTENCE[:-1], SENTENCE),
        ({"pattern": "(?=.*y)(?=.*z)"}, "yz", "ay" * 500_000),
        ({"patternProperties": {r"^(\w+\s?)*$": False}}, {SENTENCE: 1}, {"a": 1}),
        (EXPRESSION, nested(1, 60), nested("x", 60)),
        (doubling("allOf"), 1, "x"),
        (doubling("anyOf"), 1, "x"),
    ],
    ids=lambda value: f"{value!s:.30}",
)
def test_what_fits(schema, fit, unfit):
    checker = JsonSchema(schema)
    assert (checker.fits(fit), checker.error(fit)) == (True, None)
    assert not checker.fits(unfit)
    assert 0 < len(checker.error(unfit)) < 400


def test_an_error_names_its_place():
    schema = {"properties": {"lines": {"items": {"$ref": "#/$defs/n"}}}}
    checker = JsonSchema(schema | {"$defs": {"n": {"type": "integer"}}})
    assert checker.error({"lines": [1, "x"]}) == 'lines.1: "x" is not of type "integer"'


def test_a_check_that_runs_out_of_time_shows_no_fit(monkeypatch):
    checker = JsonSchema({"not": {"pattern": "a"}})
    monkeypatch.setattr("tot.parsing.schema._CHECK_SECONDS", -1)
    assert not checker.fits("a")
    with pytest.raises(InputError, match="too costly"):
        JsonSchema({"patternProperties": {"a": {}}})


@pytest.mark.parametrize(
    "schema",
    [
        {"type": 5},
        {"pattern": "("},
        {"$ref": "#/nowhere"},
        {"$ref": "#", "allOf": 1},
        {"patternProperties": 1},
        json.loads('{"not":' * 300 + "{}" + "}" * 300),
    ],
)
def test_a_bad_schema_is_refused(schema):
    with pytest.raises(InputError, match="not valid"):
        JsonSchema(schema)


def test_nothing_is_fetched(server, tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    for target in (file.as_uri(), f"{server.url}/models"):
        with pytest.raises(InputError, match="a file or an address"):
            JsonSchema({"$ref": target})
    assert JsonSchema({"$schema": f"{server.url}/models", "type": "string"}).fits("a")
    assert not server.listings
