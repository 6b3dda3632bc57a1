import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot import InputError
from tot_tasks import CreativeWriting
from tot_tasks.writing import WritingDomain
from tot_tasks.writing.sentences import split_sentences

FIRST = ["Dr. Lee paid $3.50.", "She said “Go home.”", "The café, he said, was shut.", "Why?"]
SECOND = ["One came.", "Two went.", "Three sang.", "Four slept."]


@pytest.mark.parametrize(
    "sentences",
    [
        FIRST,
        ['He said "Stop. Now."', '"Why?" she asked.', "It was 'over.'", 'I like "pink".'],
        [
            "J. K. Rowling met Mrs. Ng at 5 p.m. on Friday.",
            "So did I.",
            "We left at 6 p.m.",
            "Bye!",
        ],
        ["The U.S. Army had plan B.", "It failed, e.g. in St. Louis.", "See No. 5 (or not. Ever)."],
        ["Wait... what?!", "I said no.", "It costs 3.5% of example.com."],
        ["it rained.", "we left.", "no stop at the end"],
        ["{state} is %s.", "=1+1 is </script>.", "Red is \x1b[31m."],
    ],
)
def test_on_one_line_or_one_a_line_or_as_a_list(sentences):
    numbered = [f"{number}. {text}" for number, text in enumerate(sentences, 1)]
    for given_as in (" ".join(sentences), "\r\n".join(sentences), sentences, "\n".join(numbered)):
        assert CreativeWriting(given_as).sentences == tuple(sentences)
    assert WritingDomain().parse(json.dumps(sentences)).input == sentences


def test_chinese():
    sentences = ["他走了。", "她说：“好。我也走。”", "天黑了！", "“为什么？”他问。"]
    assert split_sentences("".join(sentences)) == sentences


def test_wrapped_text_is_joined_and_a_line_overrules_the_splitter():
    assert CreativeWriting("One came. Two\nwent. Three sang.").sentences == tuple(SECOND[:3])
    assert CreativeWriting("Stop! Thief!\nOne came.\nTwo went.").sentences[0] == "Stop! Thief!"
    assert CreativeWriting("1. One came. 2. Two went.").sentences == tuple(SECOND[:2])


@pytest.mark.parametrize(
    ("sentences", "cause"),
    [(" \n", "no sentences"), (["Ok.", "?"], "no words"), ([1], "text"), ("Go. " * 51, "at most")],
)
def test_bad_input_names_its_cause(sentences, cause):
    with pytest.raises(InputError, match=cause):
        CreativeWriting(sentences)


@given(st.text("aB.!?\"“”()。 \n'1"))
def test_splitting_loses_nothing(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())


def read(tmp_path, name, text, encoding="utf-8"):
    path = tmp_path / name
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return [getattr(problem, "input", problem) for problem in WritingDomain().read(path)]


def rows(form, joint=" "):
    return "".join(form.format(joint.join(sentences)) for sentences in (FIRST, SECOND))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", rows("{}\n")),
        ("b.txt", "My endings\n" + rows("{}\n\n")),
        ("c.txt", "My endings\n\n" + rows("{}\n\n", "\n")),
        ("d.csv", "Stories,\nID,Sentences\n,\n" + rows('7,"{}"\n')),
        ("e.csv", "Sentence 1;Sentence 2;Sentence 3;Sentence 4\n" + rows("{}\n", ";")),
        ("f.tsv", rows("{}\n", "\t")),
        ("g.json", json.dumps([FIRST, " ".join(SECOND)])),
        ("h.json", json.dumps([" ".join(FIRST), " ".join(SECOND)])),
        ("i.jsonl", "\n".join(json.dumps({"sentences": each}) for each in (FIRST, SECOND))),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_files_of_problems(name, text, encoding, tmp_path):
    assert read(tmp_path, name, text, encoding) == [FIRST, SECOND]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\n".join(FIRST)),
        ("b.txt", "\n\n".join(FIRST)),
        ("c.txt", "Endings:\n- " + "\n- ".join(FIRST)),
        ("d.txt", " ".join(FIRST).replace(" was", "\nwas")),
        ("e.csv", "sentence\n" + "\n".join(FIRST)),
        ("f.json", json.dumps(FIRST)),
        ("g.json", json.dumps({"sentences": FIRST}, indent=2)),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_files_of_one_problem(name, text, tmp_path):
    assert read(tmp_path, name, text) == [FIRST]


def test_a_bad_row_is_named_by_its_line(tmp_path):
    bad, good = read(tmp_path, "a.csv", f"id,sentences\n1,\n2,{' '.join(SECOND)}")
    assert "line 2: no sentences" in str(bad)
    assert good == SECOND


def test_the_public_inputs(data):
    path = data / "tree-of-thought-llm/src/tot/data/text/data_100_random_text.txt"
    assert Counter(len(problem.input) for problem in WritingDomain().read(path)) == {4: 95, 3: 5}


def test_the_examples_have_four_sentences():
    assert [len(problem.input) for problem in WritingDomain().examples()] == [4, 4, 4]
