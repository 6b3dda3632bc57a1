"""The page in a stock Firefox. Playwright drives only its own build, so this speaks BiDi."""

import json
import os
import re
import shutil
import socket
import subprocess
from itertools import count

import pytest

from tests.export import runs

pytestmark = pytest.mark.slow

TOUR = """(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((each) => each.textContent);
  const until = async (selector) => {
    for (let tries = 0; tries < 600 && !all(selector).length; tries++)
      await new Promise((done) => setTimeout(done, 50));
    return all(selector)[0];
  };
  const enter = (id, value) =>
    Object.assign(all(id)[0], { value }).dispatchEvent(new Event("input"));
  const seen = {};
  await until(".grid");
  seen.answer = texts(".grid td").join("");
  (await until(".card.path:not(#item-0)")).click();
  seen.prompt = (await until("details pre")).textContent;
  enter("#search", "impossible");
  seen.hit = (await until(".entry small")).textContent;
  enter("#slider", 2);
  await until(".grid");
  seen.replayed = texts(".grid td").join("");
  all("#theme")[0].click();
  return JSON.stringify(seen);
})()"""


@pytest.fixture
def firefox(tmp_path):
    """Yields a function that sends one command of WebDriver BiDi."""
    from websockets.sync.client import connect

    path = os.environ.get("TOT_FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    assert path, "no Firefox on the PATH; install it, or set TOT_FIREFOX"
    numbers = count()

    def send(method, **params):
        link.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
        answer = json.loads(link.recv(timeout=100))
        assert answer["type"] == "success", answer
        return answer["result"]

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        write_offline_profile(tmp_path, closed.getsockname()[1])
        command = [path, "--headless", "--remote-debugging-port=0", "--profile", tmp_path]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                lines = (re.search(r"ws://\S+", line) for line in process.stderr)
                with connect(f"{next(filter(None, lines))[0]}/session", open_timeout=60) as link:
                    send("session.new", capabilities={})
                    yield send
            finally:
                process.terminate()


def write_offline_profile(folder, closed_port):
    """Firefox has no one switch for its own traffic, so all of it goes to a closed local port."""
    settings = {
        "network.proxy.type": 1,
        "network.proxy.socks": "127.0.0.1",
        "network.proxy.socks_port": closed_port,
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
        "network.dns.disabled": True,
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (folder / "user.js").write_text("".join(lines))


def test_open_click_search_replay_and_reload(firefox, tmp_path):
    result = runs.crossword()
    result.save(path := tmp_path / "run.html")
    context = firefox("browsingContext.create", type="tab")["context"]

    def open_and_run(script):
        firefox("browsingContext.navigate", context=context, url=path.as_uri(), wait="complete")
        target = {"context": context}
        done = firefox("script.evaluate", expression=script, target=target, awaitPromise=True)
        assert done["type"] == "success", done
        return done["result"].get("value")

    seen = json.loads(open_and_run(TOUR))
    assert seen["answer"] == "HEARTEMBERABUSERESINTREND"
    assert seen["prompt"] == result.best.lineage[0].calls[0].request.prompt
    assert seen["hit"].startswith("Verdict: ")
    assert seen["replayed"] == "LUNGS"
    assert open_and_run("document.documentElement.dataset.theme") == "dark"
