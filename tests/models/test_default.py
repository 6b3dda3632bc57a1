import inspect

import anyio
import pytest
from openai.types.chat import completion_create_params

from tests.models.helpers import ask
from tests.server import Server
from tot import InputError, ModelError, OpenAIModel, find_model
from tot.models.default import CHEAP_DEFAULT
from tot.models.gateway import Gateway
from tot.models.local import LocalModel


async def test_the_order_of_defaults(server, monkeypatch):
    assert isinstance(await find_model(), LocalModel)
    for variable, value, name in [
        ("OPENAI_API_KEY", "any", CHEAP_DEFAULT),
        ("OPENAI_BASE_URL", server.url, "scripted"),
        ("TOT_MODEL", "named", "named"),
    ]:
        monkeypatch.setenv(variable, value)
        assert (await find_model()).name == name
    assert (await find_model("given")).name == "given"


async def test_a_gguf_name_is_a_file_unless_a_server_is_meant(server, tmp_path, monkeypatch):
    file = tmp_path / "mine.gguf"
    file.write_bytes(b"GGUF" + bytes(100))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for name in ("local", "local:owner/name", f"local:{file}", str(file)):
        assert isinstance(await find_model(name), LocalModel)
    assert isinstance(await find_model("theirs.gguf"), OpenAIModel)
    assert isinstance(await find_model(str(file), base_url=server.url), OpenAIModel)


async def test_options_that_do_not_apply_are_named():
    with pytest.raises(InputError, match="retries is a setting for servers"):
        await find_model("local", retries=2, base_url=None)
    with pytest.raises(InputError, match="no setting named 'retry'"):
        await find_model("any", retry=2)


async def test_a_server_with_several_models_lists_them(server):
    server.models = ["one", "two"]
    with pytest.raises(InputError, match=r"'one', 'two'.*--model"):
        await find_model(base_url=server.url)
    for preferred in ("gpt-4.1-mini", CHEAP_DEFAULT):
        server.models.append(preferred)
        assert (await find_model(base_url=server.url)).name == preferred


def test_the_default_has_a_price_and_the_sdk_announces_no_end_to_it():
    announced = inspect.getsource(completion_create_params).partition("Deprecated values:")[2]
    announced = announced.partition('"""')[0]
    assert '"gpt-4.1-mini"' in announced and f'"{CHEAP_DEFAULT}"' not in announced
    assert OpenAIModel(CHEAP_DEFAULT).tariff()


async def test_the_only_model_is_remembered_for_when_the_server_cannot_be_asked():
    with Server() as server:
        with pytest.raises(InputError, match="offline"):
            await find_model(base_url=server.url, offline=True)
        for name in ("old", "new"):
            server.models = [name]
            assert (await find_model(base_url=server.url)).name == name
        server.models = ["newer"]
        assert (await find_model(base_url=server.url, offline=True)).name == "new"
        server.refuse_connections()
        assert (await find_model(base_url=server.url)).name == "new"
        with pytest.raises(ModelError, match="cannot be reached"):
            await find_model(base_url=server.url, cache=False)


async def test_searches_that_name_a_model_at_once_share_it(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    models = set()

    async def search():
        async with Gateway().open(None) as model:
            models.add(model)
            await ask(model)

    async with anyio.create_task_group() as group:
        for _ in range(5):
            group.start_soon(search)
    assert (len(models), len(server.requests)) == (1, 1)
    await search()
    assert len(models) == 2


@pytest.mark.parametrize(
    ("name", "small"),
    [
        ("SmolLM2-1.7B-Instruct", True),
        ("llama3.2:3b", True),
        ("/models/smollm2-360m-q4_0.gguf", True),
        ("Qwen3-30B-A3B", False),
        ("Mixtral-8x7B", False),
        ("mistral:7b", False),
        ("glm-4-chat-1m", False),
        ("gpt-5.4-mini", False),
    ],
)
def test_a_served_model_is_small_if_its_name_says_so(server, name, small):
    assert server.model(name).small is small


@pytest.mark.parametrize("name", ["local", "llama3.2:3b", "unnamed"])
@pytest.mark.parametrize("small", [True, False])
async def test_small_can_be_set_for_either_kind_of_model(name, small):
    assert (await find_model(name, small=small)).small is small
