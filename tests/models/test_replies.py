import pytest

from tests.models.helpers import ask, completion, replies, texts
from tot import FunctionModel, ModelError, Price, Propose, Task, solve

COUNTS = {"prompt_tokens": 1_000, "completion_tokens": 500}


async def test_a_null_content_is_one_empty_reply(server):
    server.script = [completion("a", None, "c")]
    result = await ask(server.model(), n=3)
    assert (texts(result), result.empty) == (["a", "", "c"], 1)


@pytest.mark.parametrize(
    "content",
    [
        "<think>hmm</think>\n\nyes",
        "hmm\n</think>\nyes",
        [{"type": "thinking", "thinking": [{"text": "hmm"}]}, {"type": "text", "text": "yes"}],
    ],
)
async def test_reasoning_is_kept_apart(server, content):
    server.script = [completion(content)]
    [reply] = (await ask(server.model())).calls[0].completions
    assert (reply.text, reply.reasoning) == ("yes", "hmm")


@pytest.mark.parametrize(
    "content",
    [
        "hmm</think>yes",
        "hmm\n</think> yes",
        "[THINK]hmm[/THINK]yes",
        "hmm[/THINK]yes",
        "<seed:think>hmm</seed:think>yes",
        "◁think▷hmm◁/think▷yes",
        "<thinking>hmm</thinking>\nyes",
        "<|channel|>analysis<|message|>hmm<|end|><|start|>assistant<|channel|>final<|message|>yes",
    ],
)
async def test_other_families_tags_and_a_bare_closing_tag(content):
    [reply] = replies(await ask(FunctionModel(lambda request: content)))
    assert (reply.text, reply.reasoning) == ("yes", "hmm")


@pytest.mark.parametrize(
    ("prompt", "content"),
    [
        ("Code.", 'answer = reply.split("</think>")[-1]'),
        ("Code.", "```\nsed s:</think>::\n```"),
        ("Explain.", "It writes </think> when it is done."),
        ("Explain.", "Put it between <think> and </think>."),
        ("List.", "<thought>a</thought>\n<thought>b</thought>"),
        ("Write a <thought>, then a score.", "<thought>a</thought>\n8"),
    ],
)
async def test_a_tag_that_is_part_of_the_answer_stays(prompt, content):
    assert texts(await ask(FunctionModel(lambda request: content), prompt)) == [content]


@pytest.mark.parametrize(
    ("prompt", "counted", "fingerprint", "is_cut"),
    [
        ("word " * 4_200, 2_050, "fp_ollama", True),
        ("字" * 12_000, 2_050, "fp_ollama", True),
        ("internationalisation        " * 2_000, 2_050, "fp_ollama", False),
        ("word " * 4_200, 2_050, "fp_other", False),
    ],
    ids=["words", "chinese", "few tokens for its bytes", "another server"],
)
async def test_a_prompt_that_ollama_cut_is_refused(server, prompt, counted, fingerprint, is_cut):
    usage = {"prompt_tokens": counted, "completion_tokens": 1}
    server.script = [completion("ok", usage=usage, top={"system_fingerprint": fingerprint})]
    if is_cut:
        with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH") as caught:
            await ask(server.model(), prompt)
        assert caught.value.code == "context_length_exceeded"
        assert caught.value.result.billed.prompt_tokens == counted
    result = await ask(server.model(), prompt)
    assert (texts(result), result.billed.calls) == (["ok"], 1)


@pytest.mark.parametrize(("reported", "estimated"), [(10, True), (30, False)])
async def test_llama_cpp_counts_one_choice_or_all_by_its_build(server, reported, estimated):
    usage = {"prompt_tokens": 5, "completion_tokens": reported}
    server.script = [completion("a", "b", "c", usage=usage, top={"timings": {"predicted_n": 10}})]
    used = (await ask(server.model(), n=3)).usage
    assert (used.completion_tokens, used.estimated) == (30, estimated)


async def test_a_line_cut_off_is_no_thought(server):
    server.script = [completion("first\nsecond\nthi", finish="length")]
    task = Task(root=(), depth=1, generator=Propose("List ideas. {state}"))
    result = await solve(task, model=server.model())
    assert [node.thought.text for node in result.nodes[1:]] == ["first", "second"]
    assert result.truncated == 1


async def test_reasoning_that_leaves_no_answer_names_the_setting(server):
    server.script = [completion(None, finish="length", reasoning="hmm") for _ in range(9)]
    task = Task(root=(), depth=1, generator=Propose("List ideas. {state}"))
    with pytest.raises(ModelError, match="max_tokens"):
        await solve(task, model=server.model())


@pytest.mark.parametrize(
    "usage", [None, {}, dict.fromkeys(COUNTS, 0), dict.fromkeys(COUNTS), {"prompt_tokens": 9}]
)
async def test_missing_usage_is_estimated_never_zero(server, usage):
    server.script = [completion("a few words", usage=usage)]
    used = (await ask(server.model())).usage
    assert used.estimated and used.prompt_tokens and used.completion_tokens


@pytest.mark.parametrize(
    ("price", "reported", "cost"),
    [(Price(1, 2), None, 0.002), (None, None, None), (None, 0.5, 0.5), (Price(1, 2), 0.5, 0.002)],
)
async def test_the_users_price_comes_before_the_servers(server, price, reported, cost):
    server.script = [completion("ok", usage=COUNTS | {"cost": reported})]
    usage = (await ask(server.model(price=price))).usage
    assert usage.cost == pytest.approx(cost)
    assert ("cost unknown" in str(usage)) == (cost is None)
