import io
import sys
from pathlib import Path

import pytest

from tests.players import perfect_game24
from tot import Result
from tot_tasks.game24.expression import is_solution

HAND = "solve game24 4 9 10 13"


def test_steps_answer_and_accounts(tot, server):
    status, out, err = tot(HAND, "--price", "1,2")
    assert status == 0
    assert "Model: scripted at 127.0.0.1" in err
    assert out.count("(left: ") == 3
    assert is_solution(out.partition("Answer: ")[2].splitlines()[0], [4, 9, 10, 13])
    for part in (f"Used:    {len(server.requests)} calls", "to generate", "to evaluate", "$0.00"):
        assert part in out
    assert "0 unparsed, 0 empty" in out


@pytest.mark.parametrize("strategy", ["bfs", "dfs", "beam", "best-first", "mcts"])
def test_game24_and_ask_under_every_strategy(tot, server, strategy):
    [hand] = tot(HAND, "--json", "--strategy", strategy, "-b", 2).objects
    assert is_solution(hand["answer"], [4, 9, 10, 13])
    assert "b=2" in hand["strategy"]

    def reasoner(prompt, choice):
        if "mistakes" in prompt:
            return "impossible" if "is 13" in prompt else "sure" if "Answer" in prompt else "likely"
        return f"3 * 4 is {13 - choice % 2}." if "(none)" in prompt else "12 - 5\nAnswer: 7"

    server.reply = reasoner
    [asked] = tot("solve ask What is 3 * 4 - 5? --json --strategy", strategy).objects
    assert (asked["answer"], asked["steps"][0]) == ("7", "3 * 4 is 12.")


def test_a_rerun_is_free_and_works_offline(tot, server):
    [first] = tot(HAND, "--json").objects
    sent = len(server.requests)
    [again] = tot(HAND, "--json", "--offline").objects
    assert (again["answer"], again["usage"]) == (first["answer"], first["usage"])
    assert (first["billed"]["calls"], again["billed"]["calls"]) == (sent, 0)
    status, _, err = tot(HAND, "--offline", "--seed", 1)
    assert (status, len(server.requests)) == (3, sent)
    assert "offline" in err.rpartition("error:")[2]


def test_unreadable_replies_are_named_as_the_cause(tot, server):
    server.reply = lambda prompt, choice: "I would rather not."
    status, out, _ = tot(HAND, "--baseline", "cot")
    assert status == 1
    assert "No solution found: nothing could be read from the model's replies" in out


def test_no_solution(tot):
    status, out, err = tot("solve game24 1 1 1 1 --quiet")
    assert (status, err) == (1, "")
    assert "No solution found" in out


@pytest.mark.parametrize(
    "limit",
    ["--max-calls 3", "--max-nodes 3", "--max-total-tokens 9", "--max-seconds 0", "--max-cost $0"],
)
def test_budgets(tot, server, limit):
    outcome = tot(f"{HAND} --json --price 1,2 {limit}")
    assert (outcome.status, outcome.objects[0]["stop_reason"]) == (1, "budget")
    assert len(server.requests) <= 3


@pytest.mark.parametrize(
    ("total", "own"),
    [("--max-cost 0.000001", "dollars=5"), ("--max-total-tokens 9", "tokens=9000")],
)
def test_a_methods_limit_does_not_lift_the_commands(tot, server, total, own):
    outcome = tot(f"{HAND} --price 1,1 {total}", "-m", f"default {own}")
    assert (outcome.status, server.requests) == (1, [])


def test_model_flags_reach_the_server(tot, server):
    flags = "--model a --evaluator-model b --max-tokens 77 --temperature 0.1 --concurrency 2"
    limits = "--timeout 60 --retries 0 --rpm 100000 --tpm 100000000 --quirk max_samples=1"
    extra = ("--extra", "reasoning_effort=low", "--extra", '{"top_k": 4}')
    assert tot(f"{HAND} {flags} {limits} --max-calls 2", *extra).status == 1
    assert [body["model"] for body in server.requests] == ["a", "b"]
    body = server.requests[0]
    assert (body["temperature"], body["reasoning_effort"], body["top_k"]) == (0.1, "low", 4)
    assert 77 in body.values()


@pytest.mark.parametrize("flag", ["--baseline", "--strategy"])
def test_baselines(tot, server, flag):
    server.reply = lambda prompt, choice: f"Answer: (13 - 9) {'+-*'[choice]} (10 - 4)"
    [found] = tot(HAND, "--json", flag, "best-of-k", "-k", 3).objects
    assert (found["answer"], found["usage"]["completions"]) == ("(13 - 9) * (10 - 4) = 24", 3)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("solve game24 491013", "one number"),
        ("solve game24 4 9 ten", "'ten'"),
        ("solve game24", "no numbers"),
        ("solve ask", "no problem"),
        ("solve", "TASK"),
        ("solve game42 1 2", "did you mean 'game24'"),
        ("sovle", "invalid choice"),
        ("solve game24 --file none.csv", "cannot read none.csv"),
        (f"{HAND} --file x", "not both"),
        (f"{HAND} --strategy astar", "unknown method"),
        (f"{HAND} --baseline guess", "unknown method"),
        (f"{HAND} --baseline io -b 2", "io has no setting 'b'"),
        (f"{HAND} --baseline io --strategy bfs", "no tree"),
        (f"{HAND} -k 2", "default has no setting 'k'; it has b"),
        (f"{HAND} -b 0", "1 or more"),
        (f"{HAND} --max-cost nan", "expected a number"),
        (f"{HAND} --max-cost 1", "price"),
        (f"{HAND} --price 1", "0.4,1.6"),
        (f"{HAND} --extra low", "KEY=VALUE"),
        (f"{HAND} --verdicts 0", "--verdicts 0: Input should be greater than 0"),
        (f"{HAND} --save /dev/null/run.json", "cannot write"),
        (f"{HAND} --save .", "it is a folder"),
    ],
)
def test_bad_input_names_its_cause_before_any_call(tot, server, command, cause):
    status, out, err = tot(command)
    assert (status, out, server.requests) == (2, "", [])
    assert cause in err


@pytest.mark.parametrize(
    "words",
    [
        ["4 9 10 13"],
        ["4,9,10,13"],
        ["[4, 9, 10, 13]"],
        ["4,", "9,", "10,", "13"],
        ["--seed", "1", "4", "9", "10", "k"],
        ["--", "13", "4", "9", "10"],
        ["４　９　１０　１３"],
    ],
)
def test_a_dry_run_shows_the_same_hand(tot, server, words):
    outcome = tot("solve --dry-run game24 --json", *words)
    assert (outcome.status, outcome.objects[0]["inputs"]) == (0, [[4, 9, 10, 13]])
    assert not server.requests


def test_a_dry_run_shows_bad_rows_and_no_key(tot, monkeypatch):
    data = "question;answer\nWhy?;SECRET\n;SECRET\n".encode("utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    outcome = tot("solve ask --file - --dry-run --json")
    assert outcome.status == 2
    assert outcome.objects == [
        {"inputs": ["Why?"], "ids": ["1"], "errors": ["stdin, line 3: no problem was given"]}
    ]


def test_a_file_runs_at_once_prints_in_order_and_survives_a_bad_row(tot, server):
    Path("hands.txt").write_text("4,9,10,13\n4 9 ten\n4 6\n1 1\n")
    server.delay = lambda prompt: 0.05 if prompt.endswith("4 9 10 13") else 0
    outcome = tot("solve game24 --file hands.txt --json --save run.json")
    assert outcome.status == 2
    reasons = [each["stop_reason"] for each in outcome.objects]
    assert reasons == ["solved", None, "solved", "exhausted"]
    assert "hands.txt, line 2: 'ten'" in outcome.objects[1]["error"]
    assert "Answered 2 of 4 problems" in outcome.err
    firsts = {prompt.rpartition(": ")[2] for prompt in server.prompts[:3]}
    assert firsts == {"4 9 10 13", "4 6", "1 1"}
    assert Result.load("run-3.json").answer == outcome.objects[2]["answer"]


def test_a_run_is_never_saved_over_its_input(tot):
    Path("hand.json").write_text("[4, 6]")
    assert tot("solve game24 --file hand.json --save ./hand.json").status == 2
    assert Path("hand.json").read_text() == "[4, 6]"


def test_a_rerun_replaces_its_own_run_and_no_other_file(tot, server):
    Path("hands.txt").write_text("4 6\n3 8\n")
    Path("run-2.json").write_text("mine")
    command = "solve game24 --file hands.txt --save run.json"
    assert (tot(command).status, server.requests) == (2, [])
    assert Path("run-2.json").read_text() == "mine"
    Path("run-2.json").unlink()
    assert [tot(command, "--seed", seed).status for seed in (1, 2)] == [0, 0]
    assert Result.load("run-2.json").seed == 2


@pytest.mark.parametrize(
    ("flag", "limit", "unit"),
    [("--max-cost", 0.03, "cost"), ("--max-total-tokens", 12000, "tokens")],
)
def test_a_limit_on_spending_covers_the_whole_file(tot, server, flag, limit, unit):
    server.reply = lambda prompt, choice: "Let me think. " * 30 + "\nAnswer: 4"
    Path("many.txt").write_text("".join(f"What is {n} + 1?\n" for n in range(60)))
    command = "solve ask --file many.txt --price 2,2 --max-tokens 200 --json"
    stopped = tot(command, flag, limit)
    assert stopped.status == 1
    assert limit / 2 < sum(each["billed"][unit] for each in stopped.objects) <= limit
    assert "Stopped at the limit" in stopped.err and "error" not in stopped.err
    assert sum(each["error"] is not None for each in stopped.objects) <= 1
    assert tot(command, "--max-cost-each", 0.03).status == 0
    assert len(server.prompts) == len(set(server.prompts)) == 60


def test_a_total_needs_a_price_and_lifts_no_limit_of_the_task(tot, server, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(
        "from tot import Budget, answer_task\n"
        "def task(text): return answer_task(text).replace(budget=Budget(dollars=0))"
    )
    Path("two.txt").write_text("Why?\nHow?")
    command = "solve mine.py:task --file two.txt --max-cost 5 --json"
    status, out, err = tot(command)
    assert (status, out, err.count("needs a price")) == (2, "", 1)
    assert [each["stop_reason"] for each in tot(command, "--price", "1,1").objects] == [
        "budget"
    ] * 2
    assert not server.requests


def test_a_failed_model_leaves_its_partial_result(tot):
    tot(HAND, "--max-calls", 4)
    status, out, _ = tot(HAND, "--offline", "--save", "run.json")
    assert status == 3
    assert "The most promising path" in out
    assert len(Result.load("run.json").nodes) > 1


def test_a_dead_server_does_not_get_every_problem(tot, server):
    def broken(prompt, choice):
        raise RuntimeError

    server.reply = broken
    Path("hands.txt").write_text("".join(f"{n} 1 2\n" for n in range(30)))
    status, _, err = tot("solve game24 --file hands.txt --retries 0 --concurrency 1")
    assert status == 3
    assert "Not started: 25 problems" in err


def test_text_stays_text(tot, server):
    server.reply = lambda prompt, choice: "sure\nAnswer: \x1b[2J[bold]{x} %s"
    _, out, err = tot("solve ask", "\x1b]0;title\x07 {state} [/red] %d?")
    assert "\x1b" not in out + err
    assert "Answer: \\x1b[2J[bold]{x} %s" in out
    assert "{state} [/red] %d?" in server.prompts[0]


def test_a_task_s_own_flags(tot, server):
    server.reply = lambda prompt, choice: perfect_game24(prompt, target=-10)
    [found] = tot("solve game24 --target -10 -2 5 --json").objects
    assert found["answer"].endswith("= -10")
    assert "--target" in tot("solve game24 --help").out
    assert "--target" not in tot("solve --help").out


def test_a_vote_shows_its_tally(tot, server):
    server.reply = lambda prompt, choice: "Answer: 17" if choice == 1 else "Answer: 18"
    command = "solve ask Why? --baseline self_consistency -k 40 --until 0.95"
    (vote,) = tot(f"{command} --json").objects
    assert list(vote["tally"]) == ["18", "17"] and vote["usage"]["completions"] < 40
    assert vote["share"] == vote["tally"]["18"] / vote["usage"]["completions"]
    assert f"Votes:  {vote['tally']['18']:g} for 18; " in tot(command).out
    assert tot("solve ask Why? --until 0.95 -b 2").status == 2


def test_a_strategy_makes_a_question_a_tree(tot, server):
    server.reply = lambda prompt, choice: "Answer: 18"
    assert tot("solve ask Why? --json").objects[0]["share"] == 1
    assert tot("solve ask Why? -b 3 --json").objects[0]["strategy"].startswith("BFS(b=3")


def test_small_picks_the_preset(tot, server):
    for flag in ("--small", "--no-small"):
        tot(f"solve game24 4 9 10 13 --model big-70b --max-calls 1 {flag}")
    small, large = (request["messages"] for request in server.requests)
    assert small != large


def test_a_method_with_its_settings_and_its_own_model(tot, server):
    server.reply = lambda prompt, choice: "Answer: 4"
    for flags in (["-m", "default k=16 until=0.99"], ["-k", "16", "--until", "0.99"]):
        [vote] = tot("solve ask Why? --json", *flags).objects
        assert vote["usage"]["completions"] == 6
    [cot] = tot("solve ask Why? --json -m", "cot model=other").objects
    assert (cot["model"], cot["usage"]["completions"]) == ("other", 1)


def test_a_limit_on_evaluations(tot):
    [hand] = tot(HAND, "--json", "--max-evaluations", 0).objects
    assert (hand["stop_reason"], hand["usage_by_purpose"]["evaluate"]["calls"]) == ("budget", 0)
