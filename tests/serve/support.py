import json
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

from tot import FunctionModel

QUESTION = [{"role": "user", "content": "What is 6 * 7?"}]
SOLUTION = "Six sevens make 42.\nAnswer: 42"


def scripted(*samples, judge=lambda prompt: "Best choice: 1", **options):
    """A model whose samples take turns. `asked` and `judged` hold its requests, one a sample."""

    async def reply(request):
        if "Best choice: N" in request.prompt:
            model.judged.append(request)
            return judge(request.prompt)
        model.asked.append(request)
        return samples[request.index % len(samples)]

    model = FunctionModel(reply, **options)
    model.asked, model.judged = [], []
    return model


def prefers(text):
    def judge(prompt):
        choices = prompt.split("\n\nChoice ")[1:]
        return f"Best choice: {next(choice[0] for choice in choices if text in choice)}"

    return judge


async def ask(client, model="default", messages=QUESTION, headers=None, **fields):
    body = {"model": model, "messages": messages, **fields}
    return await client.post("/chat/completions", json=body, headers=headers)


def choice_of(response):
    assert response.status_code == 200, response.text
    (choice,) = response.json()["choices"]
    return choice


def content_of(response):
    return choice_of(response)["message"]["content"]


def error_of(response, status):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error


def events_of(response):
    assert response.headers["content-type"] == "text/event-stream"
    lines = [line[6:] for line in response.text.split("\n\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


@contextmanager
def tot_serve(*flags):
    """Run the command on a free port, and give the process and its base URL."""
    command = [sys.executable, "-m", "tot", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving"))
            yield process, line.split()[-1]
        finally:
            process.kill()
