from contextlib import contextmanager

from tests.models.adapters.provider import KEY, Provider, Says


@contextmanager
def environment(server):
    with Provider() as provider:
        provider.reply = lambda body: Says("Answer: 42")
        yield {
            "ANTHROPIC_BASE_URL": provider.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "OPENAI_API_KEY": KEY,
            "LANGSMITH_TRACING": "false",
            "LANGCHAIN_TRACING_V2": "false",
        }
