"""Run OpenEvolve or GEPA on one job, and print its best text, its value and its time as JSON.

python -m benchmarks.peers PEER JOB NUMBER URL CANDIDATES AT_ONCE

Their settings suit a small model: whole rewrites, one population, and prompts as short as ours.
"""

import inspect
import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import anyio

from benchmarks.live.optimize.jobs import JOBS, Job

TOY = Job("Write a large number.", lambda text: float(text.split("=")[-1].split()[0]), "x = 0\n")
"""For timing: the metric costs nothing."""

_SAMPLING = {"temperature": 0.9, "max_tokens": 120}  # they have no prefill, so they need more room
_ASK = "Change it so that it scores better. Reply with only the new code, in one fenced block."
_FAILED = -1e9


@cache
def _job(name: str, number: int) -> Job:
    return TOY if name == "toy" else JOBS[name](number)


def measure(name: str, number: int, text: str) -> tuple[float, str]:
    """Return a text's value with higher meaning better, and what our own prompts would say."""
    job = _job(name, number)
    try:
        is_async = inspect.iscoroutinefunction(job.metric)
        value = anyio.run(job.metric, text) if is_async else job.metric(text)
    except ValueError as error:
        return _FAILED, f"It failed. {error}"
    better = "lower" if job.minimize else "higher"
    return -value if job.minimize else value, f"Its score is {value}; {better} is better."


def openevolve(name: str, number: int, url: str, candidates: int, at_once: int) -> str:
    """Return OpenEvolve's best text."""
    settings, job = import_module("openevolve.config"), _job(name, number)
    if job is not TOY:  # the sandbox's threads do not survive a fork
        multiprocessing.set_start_method("spawn")
    config = settings.Config(diff_based_evolution=False, log_level="ERROR", random_seed=number)
    model = settings.LLMModelConfig(name="model", api_base=url, api_key="none", retries=0)
    vars(model).update(_SAMPLING, timeout=7200, retry_delay=0)
    config.llm.models = config.llm.evaluator_models = [model]
    config.database.num_islands = 1
    config.evaluator.parallel_evaluations, config.evaluator.timeout = at_once, 7200
    config.prompt.system_message = job.goal
    with tempfile.TemporaryDirectory() as folder:
        config.prompt.template_dir = folder
        shown = "```\n{current_program}\n```\nIts fitness is {fitness_score}; higher is better."
        Path(folder, "full_rewrite_user.txt").write_text(f"{shown}\n\n{_ASK}")
        (evaluator := Path(folder, "evaluator.py")).write_text(
            "from benchmarks.peers import measure\n"
            "def evaluate(path):\n"
            f"    return {{'combined_score': measure({name!r}, {number}, open(path).read())[0]}}\n"
        )
        (start := Path(folder, "start.py")).write_text(job.start or "")
        run = import_module("openevolve").run_evolution
        return str(run(start, evaluator, config, iterations=candidates).best_code)


def gepa(name: str, number: int, url: str, candidates: int, at_once: int) -> str:
    """Return GEPA's best text."""
    from openai import OpenAI

    library, job = import_module("gepa.optimize_anything"), _job(name, number)
    client: Any = OpenAI(base_url=url, api_key="none", max_retries=0, timeout=7200)

    def reflect(prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(model="model", messages=messages, **_SAMPLING)
        return str(reply.choices[0].message.content)

    def reflect_on_all(conversations: list[list[dict[str, str]]]) -> list[str]:
        with ThreadPoolExecutor(at_once) as threads:
            return list(threads.map(reflect, [turns[-1]["content"] for turns in conversations]))

    vars(reflect)["batch_complete"] = reflect_on_all  # GEPA's way to make several calls at once

    def evaluate(candidate: str) -> tuple[float, dict[str, str]]:
        value, feedback = measure(name, number, candidate)
        return value, {"Result": feedback}

    engine = library.EngineConfig(
        seed=number, max_candidate_proposals=candidates // at_once, raise_on_exception=False
    )
    if at_once > 1:
        sampling = import_module("gepa.strategies.proposal_sampling")
        engine.sampling_strategy, engine.max_workers = (
            sampling.IndependentSampling(at_once),
            at_once,
        )
    reflection = library.ReflectionConfig(
        reflection_lm=reflect,
        reflection_prompt_template=f"{job.goal}\n\n```\n<curr_param>\n```\n<side_info>\n{_ASK}",
    )
    config = library.GEPAConfig(engine=engine, reflection=reflection)
    return str(
        library.optimize_anything(job.start, evaluator=evaluate, config=config).best_candidate
    )


PEERS = {"openevolve": openevolve, "gepa": gepa}


def main(peer: str, name: str, number: str, url: str, candidates: str, at_once: str) -> None:
    """Run the command."""
    import_module(peer)  # imports are not timed
    started = time.monotonic()
    text = PEERS[peer](name, int(number), url, int(candidates), int(at_once))
    seconds, gain = time.monotonic() - started, measure(name, int(number), text)[0]
    value = -gain if _job(name, int(number)).minimize else gain
    print(json.dumps({"text": text, "value": value, "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
