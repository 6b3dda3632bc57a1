import pytest

from tot.parsing import read_choice, read_score, read_verdict

LABELS = ["sure", "likely", "impossible"]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("**Sure.**", "sure"),
        ("Verdict: LIKELY", "likely"),
        ("not sure, so impossible", "impossible"),
        ("It looks impossible, but 4 * 6 = 24\nsure", "sure"),
        ("**Verdict:**\nlikely\n\nI cannot be sure, though it is hardly impossible.", "likely"),
        ("4 + 5 does not work\nimpossible", "impossible"),
        ("It does not work so impossible", "impossible"),
        ("There is no way, impossible", "impossible"),
        ("I'm not so sure", None),
        ("unlikely; measure twice", None),
        ("Sure, let me look at those numbers.", None),
        ("", None),
        ("Verdict: impossible. The answer is likely 12, not 15.", "impossible"),
        ("Verdict: likely\nConclusion: sure to need work. sure", "likely"),
        ("Sure at first sight, but the sum is off.\nFinal verdict: impossible", "impossible"),
        ("### Verdict\nlikely\n\nIt is not impossible.", "likely"),
        ("Verdict：\\boxed{\\text{sure}}", "sure"),
        ("Verdict: not sure, so impossible", "impossible"),
        ("It looks sure at first.\nVerdict: not sure", None),
        ("sure\nVerdict: unknown", None),
        ("Verdict: sure / likely / impossible", None),
        ("End with one of: sure, likely, impossible.", None),
        ("Impossible. Make sure to redo it.", "impossible"),
        ("Impossible, as the writer most likely added.", "impossible"),
        ("impossible\n\nThe writer most likely added.", "impossible"),
        ("1 + 2 = 3\nlikely\nI hope this helps.", "likely"),
        ("There is no mistake. sure", "sure"),
        ("No sum works, so it is impossible.", "impossible"),
        ("My verdict is likely. Make sure of it.", "likely"),
        ("I am not 100% sure.", None),
        ("I can't say for sure.", None),
        ("Add them again to be sure.", None),
        ("Step 2 has a slip. Make sure to carry the one.", None),
        ("I don't think it is likely.", None),
        ("Is it impossible?", None),
    ],
)
def test_verdicts(reply, verdict):
    assert read_verdict(reply, LABELS) == verdict


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("The best choice is 12", 12),
        ("Choice 1 is weak, choice 2 is dull.\n**Best choice:** Choice 3.", 3),
        ("At first the best is 2, but no.\nBest choice: #10", 10),
        ("Choice 4 is clearly the best, unlike choice 5", 4),
        ("7", 7),
        ("Both are fine.\nChoice 2.", 2),
        ("I choose option 3 for its ending.", 3),
        ("Winner: 5", 5),
        ("Best choice: 2\nIts answer is 4, which is right.", 2),
        ("Best choice: 2\n\nThe second best is 3.", 2),
        ("Best choice: 2\nSecond best choice: 3\nWhy it is the best choice: 4 ideas.", 2),
        ("Best choice: 2, since the answer is 42.", 2),
        ("Choice 1 is weak.\nBest choice: \\boxed{2}", 2),
        ("Best choice:\n\n[[3]]", 3),
        ("Choice 1 is wrong.", None),
        ("Choice 1 is not the best.", None),
        ("The best is 1.\nBest choice: none", None),
        ("Best choice: 1 or 2", None),
        ("Best choice: 1.5", None),
        ("The best choice is 13", None),
        ("The best choice is 0", None),
        ("Choice 1 and choice 2 both have merit", None),
    ],
)
def test_votes(reply, choice):
    assert read_choice(reply, 12) == choice


@pytest.mark.parametrize(
    ("labels", "reply", "verdict"),
    [
        (["good", "not good"], "Verdict: not good", "not good"),
        (["good", "very good"], "It reads well.\nVery good.", "very good"),
        (["Yes", "No"], "There is no slip.\nVerdict: yes", "Yes"),
        (["Yes", "No"], "No, it is off by one.", "No"),
        (["ON_TRACK", "LOST"], "Verdict: ON_TRACK", "ON_TRACK"),
        (["+", "-"], "Verdict: -", "-"),
        (["first", "second"], "Verdict: the second passage\nThe first drifts.", "second"),
    ],
)
def test_a_users_own_labels(labels, reply, verdict):
    assert read_verdict(reply, labels) == verdict


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("Its 4 parts fit.\n**Score:** 8/10", 8),
        ("Score: 8\n\nA score of 10 would need a better ending.", 8),
        ("Score: 8\nGrammar score: 3", 8),
        ("Score (1-10): 7", 7),
        ("Coherence score: 6.5 out of 10", 6.5),
        ("On a scale of 1 to 10, the score is 7.5.", 7.5),
        ("I give it 6 out of 10", 6),
        ("10", 10),
        ("For a score of 1 to 10, I would give 8.", None),
        ("The start is 9/10 and the end 2/10.", None),
        ("Score: 4/5", None),
        ("Score: 7-8", None),
        ("Score: 85", None),
        ("It has 4 paragraphs.", None),
    ],
)
def test_scores(reply, score):
    assert read_score(reply) == score


def test_a_score_on_another_scale():
    assert read_score("Score: 0/5", 0, 5) == 0
    assert read_score("Score: 6", 0, 5) is None
