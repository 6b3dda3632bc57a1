from contextlib import nullcontext


def environment(server):
    return nullcontext({"AZURE_OPENAI_ENDPOINT": server.url.removesuffix("/v1")})
