"""Literal cache keys. If one changes, users pay again for replies that they have.

Those that 2ecb434 could make were computed by it. Never edit one to make a test pass.
"""

from dataclasses import fields

import pytest

from tests.models.helpers import ask, converse, replies, sql
from tot import (
    Completion,
    FunctionModel,
    Image,
    LocalModel,
    Model,
    OpenAIModel,
    Reply,
    Request,
    TokenLogprob,
    ToolCall,
    find_model,
)
from tot.models.cache import Cache
from tot.models.requests import RewardRequest
from tot.models.samples import sample_keys

URL = "http://127.0.0.1:9/v1"  # never called
AZURE = "https://mine.openai.azure.com"  # likewise
CHAT = [
    {"role": "user", "content": "A"},
    {"role": "assistant", "content": "B"},
    {"role": "user", "content": "Hi"},
]
PLAIN = "c7548c3f8fb0bc8d481fa16fe6ff101348e40a90b48667719c56ff7495bee5af:0"
FIELDS = {
    "prompt": ("Grüß Gott", "14787d599bd368f29e2d1af4de2e9d1b82487c4f059a77fa90feac2d6452f9e7:0"),
    "system": ("Be brief.", "878b5dfc2f53f50c5353710dd68d3ef66cda8af1fcec849e15106b7e7ed44b26:0"),
    "images": (
        [Image(b"png")],
        "0fce220beba70da8b9eb33abe2fb801633a27e464165a8636c7a0ebdd389e3c0:0",
    ),
    "n": (2, "c7548c3f8fb0bc8d481fa16fe6ff101348e40a90b48667719c56ff7495bee5af:1"),
    "index": (3, "c7548c3f8fb0bc8d481fa16fe6ff101348e40a90b48667719c56ff7495bee5af:3"),
    "seed": (7, "157f46555f9cbce12226bc681299087e1925650a486616b4fde8acf2a3f74645:0"),
    "temperature": (0, "1f9cb537f9588da436cda983628475e6637c436e39e2e3248191495264f84615:0"),
    "max_tokens": (9, "81c7097a10eb6c59ef98f0b3804c776671787ecdb7baa77b68831e978df1411e:0"),
    "stop": (["\n"], "df4842aaa68e961725328f90d967baeb851bca443826c7d5d5b7c2b91ac5a9a8:0"),
    "json_schema": (
        {"type": "object"},
        "c1ae61550cb947a01edd8639f7d7135b3a5dcffd1cf6feada56ff99684d5b8ff:0",
    ),
    "grammar": (
        'root ::= "a"',
        "aedaf8d2f140150dfeef3cbea4b5c18824c138b0ada57622f4149723439e8879:0",
    ),
    "conversation": (CHAT, "23ded1fc1b45699878090b62c9017e5e3dbc6a2c6c30614ba4dfe0bd2abc6a08:0"),
    "prefill": ("So", "2380c3c5d856581577f619e5f8898bfb86047fcc39374f3bb07a67126916e99b:0"),
    "logprobs": (0, "9b369b909a0e2b4510a3cea8671de3749181062ac0c872f50c2b616503918d36:0"),
    "tools": (
        [{"type": "function", "function": {"name": "f"}}],
        "9388e87e36594cd8a3ad37d635d7340c8fc94f36ea4b39ba8ef28eeca0d99ad7:0",
    ),
    "top_p": (1, "6093b03965bfdcaa9f6ed8f472b115300f612ab836cc33e0059c783381354632:0"),
    "extra": (
        {"min_p": 0.05},
        "0e908794fe27a5e82f8d211d0334490d8587083eb4de3e96b008b882327730cc:0",
    ),
    "schema_options": (
        {"strict": True},
        "e42bbde35612d6af14d8e0766cf60c23236594f5a789c24c56b3adfdf39e2311:0",
    ),
}
MODELS = {
    "openai": (
        lambda: OpenAIModel("m"),
        "720e42da13c3ec3d47b263c329882e2bef81700bf15fce9594476c6d0a3909dd:0",
    ),
    "server": (
        lambda: OpenAIModel("m", base_url=f"{URL}/?key=secret&region=eu"),
        "879729303d637baa25f7bb488957f2492b8b3890942ed16cb04d939c100e6ac4:0",
    ),
    "extra": (
        lambda: OpenAIModel("m", extra={"reasoning_effort": "low"}),
        "e256976da91248852f159237de7e11191f760df0a7f9841916f9dbfb89cf908b:0",
    ),
    "azure": (
        lambda: OpenAIModel("m", base_url=AZURE),
        "f98f39731c06af713be62272347cd3b04276b5351b17f540e8a5a6ce7702d9d2:0",
    ),
    "deployment": (
        lambda: OpenAIModel("m", base_url=f"{AZURE}/openai/deployments/m?api-version=2024-10-21"),
        "22f72fca49360fc6f2af4f54a87fd7904ca9ddef4e771d2e938be1fd11abece5:0",
    ),
    "embedded": (
        lambda: LocalModel("HuggingFaceTB/SmolLM2-1.7B-Instruct"),
        "435bef542750dd3ed72000c6ef1a67fc45085c424dcd51974f9873c449a15bcf:0",
    ),
    "variant": (
        lambda: LocalModel("owner/name:Q4_0"),
        "080f48372a9e8696ec2a90e6ec7e7186b7b872d19d89b5cbe7f0faa877d75de2:0",
    ),
    "function": (
        lambda: FunctionModel(str),
        "d64af8e9018618d85db7fdd00815ca226d586ce20afdd4dff656277ceb7d24b8:0",
    ),
    "own": (
        lambda: Own("mine"),
        "eff12eab2c58475568c4ff2d536659b2c285b34babeac8e3d12f017f4f0affec:0",
    ),
}
REWARD = "102553a49c36d7bb2583143fb00b903abfeb3bcfe86625e3be659ee031b89310:0"
GGUF_FILE = "255cb65027a30b6abfa5392feef9a9e0d8f86d9934aee546403cb9c93817ec8d:0"
TOOL_RESULT = "7a912c5f9670a31a78f5e9e87a0963c2c4fde7cef7ee740032c7d32b4f133c53"
LESSONS = "d3050719ba9db7d538c9171f7c3bcf1f990919e7460a7b3dea3248f7c33e2ace"
ONLY_MODEL = "60c75e2b216ee70dc1f6e491650ca807d210367a2a8580bf35ca9a4b15f70b07"


class Own(Model):
    async def complete(self, request):
        return Reply([Completion("ok")])


async def store(folder, entries):
    cache = Cache(folder)
    await cache.opened()
    cache.put(entries)
    await cache.close().wait()


def test_every_field_of_a_request_is_pinned_and_changes_the_key():
    assert FIELDS.keys() == {field.name for field in fields(Request)}
    assert len({PLAIN, *(key for _, key in FIELDS.values())}) == len(FIELDS) + 1


@pytest.mark.parametrize("field", FIELDS)
def test_a_fields_key(field):
    value, key = FIELDS[field]
    assert sample_keys({"model": "m"}, Request(**{"prompt": "Hi", field: value}))[-1] == key


def test_the_key_of_a_reward():
    assert sample_keys({"model": "m"}, RewardRequest("Hi", reward="steps")) == [REWARD]


@pytest.mark.parametrize("kind", MODELS)
def test_a_models_key(kind):
    make, key = MODELS[kind]
    assert sample_keys(make().identity(), Request("Hi")) == [key]


def test_the_key_of_a_gguf_file(tmp_path):
    (file := tmp_path / "any.gguf").write_bytes(b"GGUF" + bytes(range(256)) * 9)
    assert sample_keys(LocalModel(file).identity(), Request("Hi")) == [GGUF_FILE]


async def test_a_search_stores_a_reply_and_a_tools_result_under_their_keys(tmp_path):
    async def compute():
        return 1

    async def talk(ctx):
        await ctx.remember(["search", "otter"], compute)
        await ctx.complete([{"role": "user", "content": "Hi"}])

    await converse(Own("m", cache_dir=tmp_path), talk)
    assert sql(tmp_path, "SELECT key FROM Cache") == [(TOOL_RESULT,), (PLAIN,)]


async def test_what_was_learned_of_a_server_is_found_under_its_keys(tmp_path):
    await store(tmp_path, {ONLY_MODEL: "m", LESSONS: {"max_samples": 3, "of_a_later_release": 1}})
    async with await find_model(base_url=URL, cache_dir=tmp_path, offline=True) as model:
        await model.open_clients.current.open()
    assert (model.name, model.max_samples) == ("m", 3)


async def test_an_entry_with_fields_of_a_later_release_is_read(tmp_path):
    entry = {"text": "ok", "prompt_tokens": 5, "completion_tokens": 2, "audio": "UklGRg=="}
    entry["logprobs"] = [["ok", -1, {}, "more"]]
    entry["tool_calls"] = [{"id": "a", "name": "f", "arguments": {}, "more": 1}]
    await store(tmp_path, {PLAIN: entry})
    result = await ask(Own("m", cache_dir=tmp_path, offline=True), "Hi")
    tokens, calls = (TokenLogprob("ok", -1),), (ToolCall("a", "f", {}),)
    assert replies(result) == [Completion("ok", logprobs=tokens, tool_calls=calls)]
    assert result.usage.tokens == 7
