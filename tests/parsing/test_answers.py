import pytest

from tot.parsing import read_answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Answer: 3\nNo.\n**Final answer:** 4", "4"),
        ("**Answer: 4**", "4"),
        ("**Answer**: 4.", "4"),
        ("**Answer:**4", "4"),
        ("Answer: **4.**", "4"),
        ("So the answer is **4**.", "4"),
        ("Answer:\r\n42\r\n", "42"),
        ("6 x 7\n\n**Final Answer**\n42", "42"),
        ("#### Final Answer\n\n42", "42"),
        ("#### Answer: 42", "42"),
        ("<answer>42</answer> Done.", "42"),
        ("Six sevens.\n#### 42", "42"),
        ("#### 1,042\nThat is all.", "1,042"),
        ("Six sevens.\nA: 42", "42"),
        ("Answer: 5\nAnswer:", "5"),
        ("Final Answer: The final answer is $42$. I hope it is correct.", "$42$"),
        ("Answer: 2 ** 3", "2 ** 3"),
        ("Answer:\n```\n42\n```", "42"),
        ("```\nAnswer: 42\n```", "42"),
        ("Answer:\n\\[\nx + 1\n\\]\nDone.", "x + 1"),
        ("六乘七。\n答案：42。", "42"),
        ("Antwort: 42", "42"),
        ("Réponse finale : 42", "42"),
        ("Ответ: 42", "42"),
        ("#### Step 1\nAdd them.", None),
        ("A: Oslo is big.\nB: Rome is old.", None),
        ("I cannot answer that", None),
    ],
)
def test_labels(reply, answer):
    assert read_answer(reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (r"At first \boxed{40}, but a recount gives \(\boxed{42}\).", "42"),
        (r"So $\boxed{\frac{1}{\sqrt{2}}}$.", r"\frac{1}{\sqrt{2}}"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"The roots are $\boxed{1}$ and $\boxed{2}$.", "1, 2"),
        (r"The answer is found by adding: \boxed{7}", "7"),
        ("A draft was \\boxed{40}.\nAnswer: 42", "42"),
        ("**Answer: B**\nThe first attempt gave \\boxed{A}.", "B"),
        ("Answer: To find it, we add up the two rows.\n\nThat gives \\boxed{7}.", "7"),
        (r"Answer: \boxed{5} apples", "5"),
        (r"Put it in \boxed{}. It is \boxed{4", None),
    ],
)
def test_boxes(reply, answer):
    assert read_answer(reply) == answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Answer: 42\n\nCheck: 6 x 7 is 42.", "42"),
        ("Answer: 42\nhope that helps", "42"),
        ("Answer: 42\n\nLet me verify the answer: 6 x 7.", "42"),
        ("Answer: 2.5. That is half of five.", "2.5"),
        ("Answer: 42, because 6 x 7 is 42", "42"),
        ("Answer: Oslo\n\nLet me know if you need more!", "Oslo"),
        ("Answer: Oslo\nIt is the capital.", "Oslo"),
        ("Answer: Oslo. It is the capital.", "Oslo"),
        ("Answer:\nOslo\n\nHope this helps", "Oslo"),
        ("Answer: The capital of Norway is Oslo.\n\nAsk away!", "The capital of Norway is Oslo."),
        ("Answer: Mount Everest. It is the tallest.", "Mount Everest"),
        ("The answer is 42, which is even.", "42"),
        ("The answer is B. Option A is a trap.", "B"),
        ("The answer is **B**. Option A is a trap.", "B"),
        ("Answer: 42\n\nQuestion: What is 2 + 3?\nAnswer: 5", "42"),
        ("It is \\boxed{42}.\n\n**Problem 2:** Add 2 and 3.\n\\boxed{5}", "42"),
        ("Question: What is 6 x 7?\nAnswer: 41\nNo, I miscounted.\nAnswer: 42", "42"),
        ("Q: Rows?\nAnswer: 6\nQ: Columns?\nAnswer: 7\nFinal answer: 42", "42"),
        ("Answer:\n```py\nx = 1\ny = 2\n```\nEnjoy!", "```py\nx = 1\ny = 2\n```"),
    ],
)
def test_talk_after_the_answer_is_left_out(reply, answer):
    assert read_answer(reply) == answer


@pytest.mark.parametrize("label", ["Answer: ", "Answer:\n"])
@pytest.mark.parametrize(
    "answer",
    [
        "Roses are red,\nThe sky is grey.\n\nAnother verse\nTo end the day.",
        "Cold rain at dawn\nA crow shakes out its wings.\nThe road shines.",
        "apples\npears\nplums",
        "1. Mix the flour.\n2. Bake it.",
        "- one\n\n- two",
        "2\n3\n5",
        "3 cats sat\non the mat",
        "$$x$$ and $$y$$",
        "x = 1\ny = 2",
        "import os\n\nprint(os.sep)",
        "def f(x):\n    return x",
        '```python\nx = 1\nprint("Answer:", x)\n```',
        "SELECT name\nFROM users",
        "Dear Sam,\n\nThank you.",
        "Subject: New time\nThe meeting moves to Friday at ten. Tell me if that suits you.",
        "**Subject:** New time\n\nIt moves to Friday.",
        "Hi Tom. It moves to Friday.",
        "Autumn Rain\n\nThe leaves fall on the empty road.",
        "Pancakes\nMix the flour and the eggs.\nFry them in butter.",
        "# Rain\n\nIt falls.",
        "The war had several causes, and the first of them was a long quarrel over trade.\n\nTax.",
        "St. Louis is the city.",
        "J. K. Rowling",
        "B. Oslo",
        "4:30 p.m.",
    ],
)
def test_an_answer_is_not_cut_short(label, answer):
    assert read_answer(label + answer) == answer


def test_prose_under_a_label_is_kept_whole():
    assert read_answer("Answer:\nOne.\n\nThe answer is near.") == "One.\n\nThe answer is near."


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Thus, the answer is:\n\\[ \\text{The answer is (D)} \\]", "(D)"),
        ("So:\n\\[\n\\text{The answer is (A).}\n\\]\nThat settles it.", "(A)"),
        ("\\[ \\text{Answer: } 42 \\]", "42"),
        ("\\( \\text{Answer}: \\frac{1}{2} \\)", "\\frac{1}{2}"),
        ("It costs $5. $\\text{The answer is } 42$.", "42"),
        ("$$\\mathrm{Final\\ answer:}\\ 7$$", "7"),
        ("\\textbf{Answer:} B", "B"),
        ("\\textbf{Final Answer:}\n\\[ x + 1 \\]", "x + 1"),
        ("\\[ \\text{The answer is \\textbf{C}} \\]", "\\textbf{C}"),
        ("\\[ \\text{The answer is } \\boxed{9} \\]", "9"),
        ("A draft: \\boxed{3}. \\[ \\boxed{\\text{The answer is (J)}} \\]", "(J)"),
        ("\\boxed{Answer: 12}", "12"),
        ("Answer: 5 \\text{ cm}", "5 \\text{ cm}"),
        ("\\[ \\text{answers given} = 4 \\]", None),
        (
            "Answer:\n```tex\n\\text{Answer: } 1\n\\par\n```",
            "```tex\n\\text{Answer: } 1\n\\par\n```",
        ),
    ],
)
def test_a_lead_inside_latex(reply, answer):
    assert read_answer(reply) == answer


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("B, as the sky scatters short waves most.", "B"),
        ("(E), as a layer of fat keeps the heat in.", "(E)"),
        ("**(E)**, as A and B are too thin.", "(E)"),
        ("B as it is the lightest.", "B"),
        ("(C), a layer of fat.", "(C)"),
        ("(J); the others are too slow.", "(J)"),
        ("D, for it floats.", "D"),
        ("B, not C.", "B"),
        ("42, as six sevens make that.", "42"),
        ("42 - due to the carry.", "42"),
        ("Oslo, given that it is the capital.", "Oslo"),
        ("2, as well as 3", "2, as well as 3"),
        ("A, and also C", "A, and also C"),
        ("A, or maybe (B)", "A, or maybe (B)"),
        ("A, possibly C", "A, possibly C"),
        ("A, B, C", "A, B, C"),
        ("x^2, for x > 0", "x^2, for x > 0"),
        ("twice as many", "twice as many"),
    ],
)
def test_a_reason_after_the_answer(said, answer):
    assert read_answer(f"Answer: {said}") == read_answer(f"The answer is {said}") == answer
