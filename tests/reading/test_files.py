import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot import InputError
from tot.reading import read_json, read_text
from tot.reading.limits import MAX_BYTES, MAX_LINES
from tot.reading.records import _members

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["3 × 4 ÷ 2 – 1?", "h1. 他走了。", "\x1b[31m{x} %s </script>", ""])
def test_unicode_is_never_guessed_at(path, encoding, text):
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize(
    "text",
    [
        "Who is Peña Nieto?",
        "Perché è così?",
        "Which country is Tromsø in?",
        "Café au lait costs £3?",
        "It isn’t “hard”.",
        "A naïve résumé",
        "£5,€6\n",
        "½ × ¾ ÷ ¼ = ?\n",
    ],
)
def test_windows_text(path, text):
    path.write_bytes(text.encode("cp1252"))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Сколько будет два плюс два?"),
        ("cp1250", "Jaka jest stolica Włoch?"),
        ("cp1250", "Kolik je dvě a dvě? Řekni číslo"),
        ("cp1254", "Fransa'nın başkenti neresi?"),
        ("cp1253", "Πόσο κάνει δύο και δύο;"),
        ("cp932", "二たす二はいくつですか？"),
        ("cp949", "이 더하기 이는 얼마입니까?"),
        ("big5", "二加二等於幾？"),
        ("mac_roman", "Größe der Tür"),
    ],
)
@pytest.mark.parametrize("above", ["", "What is the sum of two and two?\n" * 500], ids=len)
def test_another_code_page_is_refused_rather_than_garbled(path, encoding, text, above):
    path.write_bytes((above + text).encode(encoding))
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_text(path)


def test_chinese_windows_text(path):
    path.write_bytes("他走了。她来了。".encode("gbk"))
    assert read_text(path) == "他走了。她来了。"


def test_an_accent_far_into_a_file(path):
    text = "plain\n" * 100_000 + "café\n"
    for encoding in ("utf-8", "cp1252"):
        path.write_bytes(text.encode(encoding))
        assert read_text(path) == text


def test_line_ends(path):
    path.write_bytes(b"a\r\nb\rc\n")
    assert read_text(path) == "a\nb\nc\n"


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\r", b"a\0b" + bytes(range(256))])
def test_what_is_not_known_text_is_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_text(path)


def test_a_missing_file_and_a_folder(path):
    with pytest.raises(InputError, match="No such file"):
        read_text(path)
    with pytest.raises(InputError, match="cannot read"):
        read_text(path.parent)


def test_limits_on_size(path):
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"too large.*bytes"):
        read_text(path)
    path.write_text("\n" * (MAX_LINES + 1))
    with pytest.raises(InputError, match=r"too large.*lines"):
        read_text(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a": 1,\n"b": x}', "line 3: not valid JSON at column 6"),
        ("[" * 100_000, "nested more than Python can read"),
        ("9" * 10_000, "too many digits"),
        ("[" + "0," * 5_000_000 + "0]", "more than 5,000,000 values"),
        ("[" + "0," * MAX_LINES + "0]", "more than 1,000,000 entries"),
        ('{"data": [' + "0," * MAX_LINES + "0]}", "more than 1,000,000 entries"),
    ],
    ids=["syntax", "deep", "number", "values", "entries", "entries of a field"],
)
def test_bad_json(path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_json(path)


VALUES = st.recursive(
    st.none() | st.integers() | st.text(',:]}" \n\\a'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(',:]"a'), inner),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 0, 2]))
def test_members_know_their_lines(values, indent):
    for whole in (values, {f"k{place}]": value for place, value in enumerate(values)}):
        text = "\n" + json.dumps(whole, indent=indent)
        found = dict(_members(text))
        assert [each.value for each in found.values()] == values
        assert all(each.line == 1 + text.count("\n", 0, start) for start, each in found.items())


def test_a_gzipped_file_is_unpacked_and_one_cut_short_is_refused(tmp_path):
    path, packed = tmp_path / "problems.jsonl.gz", gzip.compress(b"2 + 2?")
    path.write_bytes(packed)
    assert read_text(path) == "2 + 2?"
    path.write_bytes(packed[:12])
    with pytest.raises(InputError, match="cannot read"):
        read_text(path)
