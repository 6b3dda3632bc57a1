import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot.base.text import loosely
from tot.parsing import same_answer, sameness


def pairs(table):
    return [tuple(map(str.strip, line.split(" | "))) for line in table.strip().splitlines()]


PLAINLY_SAME = pairs(r"""
    18 | $18.00
    $18 | 18 dollars
    \$70{,}000 | 70000
    3,\!250 | 3 250
    -$10 | −10
    $-10 | -10
    ４２ | **42**.
    025 | 25
    $\$18.90$ | \$18.90
    $5 and $6 | 6, 5
    12^{\text{th}} grade | 12
    10meters | 10 m
    42 (six times seven) | 42
    P(16) = 406 | 406
    A = \frac{56}{2} = 28 | 28
    {1, 2, 2} | {2, 1}
    1/2 | \frac{1}{2}
    $\dfrac12$ | .5
    -\frac{1}{2} | \frac{-1}{2}
    1½ | 1\frac{1}{2}
    1 1/2 cups | 1.5
    0.333333 | 1/3
    3.3000000000000003 | 3.3
    1.5e3 | 1.5 \times 10^{3}
    5 million | 5,000,000
    twenty-one | 21
    28 percent | 28\%
    50% | 0.5
    50% | 50
    120^\circ | 120 degrees
    36 cm² | 36\text{ square centimeters}
    36cm^2 | 36
    60 mph | 60 miles per hour
    72 clips | 72
    42个 | 42
    Natalia sold 72 clips in all. | 72 clips
    x = 5 | 5
    48 + 24 = 72 | 72
    52_8 | 52_{8}
    (B) | b
    $B$ | \boxed{\text{(B)}}
    B) Oslo | Option B
    B. Oslo | oslo
    The Nile. | "nile"
    \text{Evelyn} | Evelyn
    4:30 \text{ p.m.} | 4:30PM
    \{1, 2\} | {2,1}
    1, -2 | -2 and 1
    x = 2 or x = 3 | 3, 2
    \pm 7 | 7, -7
    A, C | C and A
    \left( 3, \frac{1}{2} \right) | (3,0.5)
    2√3 | 2\sqrt3
    3 pi | 3π
    sqrt(2) | \sqrt{2}
""")
PLAINLY_DIFFERENT = pairs(r"""
    711 | 11
    -$10 | 10
    5 million | 5
    two thirds | 2
    3/2 | \frac{2}{3}
    1 1/2 | 11/2
    0.33 | 1/3
    0.0000001 | 0.0000002
    100000000000000000001 | 100000000000000000000
    5 cm | 5 kg
    5 cm | 5 cm^2
    $5 | €5
    $5 | 5 cents
    5 am | 5 pm
    52_8 | 52_9
    x = 5 | y = 5
    6 * 4 = 24 | 8 * 3 = 24
    not 5 | 5
    more than 5 | 5
    5 or more | 5
    the square root of 5 | 5
    May 5 | 5 June
    Apollo 11 | Route 11
    listen | silent
    no | on
    H2O | HO2
    C++ | Java
    2024-01-05 | 2024-05-01
    3-5 | 4-6
    4:30 | 2:15
    None of the above | A
    A dog | A
    (A) or (B) | A
    B) Oslo | C) Oslo
    (1, 2) | (2, 1)
    (3, 4] | (3, 4)
    1, 1, 2 | 1, 2, 2
    ant, bee | bee, ant
    30, 17, 4 | 4, 17, 30
    2,1 | 1,2
    30, 17 and 4 | 4, 17 and 30
    B, A, C | A, B, C
    A-C-B | A-B-C
    A C B | A B C
    1 - 3 - 2 | 1 - 2 - 3
    Python 3.10 | Python 3.1
    version 2.20 | 2.2
""")
SAME_BY_ALGEBRA = pairs(r"""
    \frac{\sqrt{3}}{3} | 1/\sqrt{3}
    (a+5)(b+2) | ab + 2a + 5b + 10
    2^{10} | 1,024
    2**3 | 8
    \log_2 8 | 3
    3.141593 | \pi
    6 - 5i | -5i + 6
    y = 2x + 3 | 3 + 2x
    3 < x \le 4 | (3,4]
    x \in [-2,7] | [-2, 7]
    1 \pm \sqrt{8} | 1 - 2\sqrt2, 1 + 2\sqrt2
    12\pi \text{ square units} | \pi \cdot 12
    \begin{pmatrix} 1/5 \\ 2 \end{pmatrix} | \begin{pmatrix} \frac{1}{5} \\ 2 \end{pmatrix}
""")
DIFFERENT_BY_ALGEBRA = pairs(r"""
    \sqrt{5} | 5
    12\pi | 12
    \pm 7 | 7
    4t | 4
    2x = 4 | 4
    2² | 22
    5! | 5
    1 or 9 | 1
    C++ | C
    2x + z = 1 | 1
    \pi \cdot 10^{-9} | 0
    \pi \cdot 10^{-20} | 0
    1/0 | 2/0
    9^{9^{9^9}} | 9
    (10^{9})! | 9
""")


@pytest.fixture
def no_algebra(monkeypatch):
    def fail(a, b):
        raise AssertionError(f"{a!r} and {b!r} went to math-verify")

    monkeypatch.setattr(sameness, "same_mathematics", fail)


@pytest.mark.parametrize(("a", "b"), PLAINLY_SAME)
def test_the_same_without_algebra(a, b, no_algebra):
    assert same_answer(a, b)
    assert same_answer(b, a)


@pytest.mark.parametrize(("a", "b"), PLAINLY_DIFFERENT)
def test_different_without_algebra(a, b, no_algebra):
    assert not same_answer(a, b)
    assert not same_answer(b, a)


@pytest.mark.parametrize(("a", "b"), SAME_BY_ALGEBRA)
def test_the_same_by_algebra(a, b):
    assert same_answer(a, b)


@pytest.mark.parametrize(("a", "b"), DIFFERENT_BY_ALGEBRA)
def test_different_by_algebra(a, b):
    assert not same_answer(a, b)


def test_a_long_answer_is_compared_as_text(no_algebra):
    assert same_answer("One line.\n" * 10_000, "one  line. " * 10_000)
    assert not same_answer("9" * 100_000, "9" * 100_001)


PIECES = [*"019 .,/-$%e=(){}^_²½x", r"\frac", r"\pm", r"\boxed{", "A) ", " and ", "two", " cm"]
answers = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)


@given(answers)
def test_any_text_is_the_same_as_itself_with_a_space(answer):
    assert same_answer(answer, f" {answer}")


@pytest.mark.parametrize("piece", [*PIECES, "1 ", "1,", "111 ", "word ", "A. ", "sqrt(", "\ufdfa"])
def test_a_repetitive_answer_is_read(piece):
    assert not same_answer(piece * (398 // len(piece)) + "?", "a word")


@pytest.mark.parametrize(
    "record",
    [
        *("x={} y=3", "x = {} y = 3", "x={}\ny=3", "x={}&y=3", "x={} | y=3", "x={}, y=3"),
        *("x_1={} x_2=3", "f(1)={} f(2)=3", "P(x={}, y=3)", "P(x={} y=3)", "a=1 b={} c=3"),
        *("label=v{} score=1", "vendor='A{}' total=10.5", r"x={} \quad y=3", r"x={} \\ y=3"),
        *("x=${} y=3", "x={}% y=3", r"\alpha={} \beta=3", "x=[{}] y=3", "x={} and y=3"),
        *("x={} so y=3", "size={} cm net weight=3", '{{"x": {}, "y": 3}}', "x: {} y: 3"),
    ],
)
def test_records_that_differ_in_an_earlier_field(record):
    assert not same_answer(record.format(5), record.format(4))
    assert not same_answer(record.format(5), "3")


def test_a_record_is_its_fields_and_a_chain_is_its_result():
    assert same_answer("x=5 y=3", "y = 3, x = 5.0")
    assert same_answer("label=spam score=1", "score=1 label=spam")
    assert not same_answer("x=5 y=3", "x=3 y=5")
    for chain in ("x = 2 + 3 = 5", "x = y = 5", r"A = \pi r^2 = 5", "x = 10 / n = 5"):
        assert same_answer(chain, "5")


@pytest.mark.parametrize("unit", ["W", "Wh", "Hz", "Pa", "Ω"])
def test_milli_is_not_mega(unit):
    assert not same_answer(f"5 m{unit}", f"5 M{unit}")
    assert same_answer(f"5M{unit}", f"5 M{unit}")


def test_a_decomposed_accent_is_the_same_letter():
    assert loosely("Zoe\u0308") == loosely("Zo\u00eb")
