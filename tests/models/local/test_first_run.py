"""Download and conversion, of a made-up model from a loopback hub. These need the extra."""

import json
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from tests.models.local import tiny
from tot import ModelError, Request
from tot.models.local import LocalModel

pytestmark = pytest.mark.slow

SCRIPT = """
import sys, anyio
from tot import ModelError, Request
from tot.models.local import LocalModel

async def main():
    async with LocalModel(sys.argv[1]) as model:
        reply = await model.complete(Request("Hello", grammar='root ::= "it runs"'))
    print(reply.completions[0].text)

try:
    anyio.run(main)
except (ModelError, KeyboardInterrupt) as error:
    sys.exit(repr(error))
"""


@pytest.fixture
def hub():
    with tiny.Hub(tiny.tiny_repository()) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def start(hub, tmp_path):
    """Run a model in a process of its own, since the hub's client reads its address on import."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "hf"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "NO_PROXY": "127.0.0.1",
        "TOT_MODEL_DIR": str(tmp_path / "models"),
        "TOT_THREADS": "1",
    }
    started = []

    def start(source="made-up/tiny", *, first=""):
        command = [sys.executable, "-c", first + SCRIPT, source]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def finish(process):
    return process.communicate(timeout=120)


def convert(folder, files, advance=lambda count: None):
    from tot.models.local.convert import Checkpoint

    for name, data in files.items():
        (folder / name).write_bytes(data)
    checkpoint = Checkpoint({name: folder / name for name in files if name.endswith(".json")})
    checkpoint.write_gguf(sorted(folder.glob("*.safetensors")), folder / "tiny.gguf", advance)
    return folder / "tiny.gguf"


def test_the_first_run_says_what_it_fetches_and_the_second_is_silent(start, hub):
    out, err = finish(start())
    assert out == "it runs\n"
    size = f"{len(hub.files['model.safetensors']) / 1000:.1f} kB"
    assert f"made-up/tiny: {size}, to download" in err
    assert "Downloading [##########]" in err
    assert "Converting [##########]" in err
    hub.files.clear()
    assert finish(start()) == ("it runs\n", "")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_download_leaves_nothing_broken(start, hub, tmp_path, name):
    hub.flowing.clear()
    process = start()
    assert hub.stalled.wait(120)
    process.send_signal(getattr(signal, name))
    assert "Traceback" not in finish(process)[1]
    assert not list((tmp_path / "models").glob("*.gguf"))
    hub.flowing.set()
    assert finish(start())[0] == "it runs\n"
    assert not list((tmp_path / "models").glob("*.partial"))


def test_a_conversion_that_fails_half_way_leaves_no_model(start, hub, tmp_path):
    hub.files["model.safetensors"] = hub.files["model.safetensors"][:-5000]
    assert "damaged" in finish(start())[1]
    assert {path.suffix for path in (tmp_path / "models").iterdir()} <= {".lock"}


FILL_THE_HUBS_CACHE = """
import huggingface_hub
huggingface_hub.hf_hub_download("made-up/tiny", "model.safetensors")
"""


def with_free_bytes(count):
    usage = f"types.SimpleNamespace(free={count})"
    return f"import shutil, types; shutil.disk_usage = lambda folder: {usage}"


def test_weights_that_were_fetched_only_to_convert_are_deleted(start, hub, tmp_path):
    assert finish(start())[0] == "it runs\n"
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert hub.downloads == ["model.safetensors"] and hub.files["model.safetensors"] not in kept


def test_weights_in_the_hubs_cache_stay_and_need_no_room_again(start, hub, tmp_path):
    weights = hub.files["model.safetensors"]
    first = FILL_THE_HUBS_CACHE + with_free_bytes(len(weights))
    out, err = finish(start(first=first))
    assert out == "it runs\n" and "already downloaded" in err
    [kept] = (tmp_path / "hf").rglob("model.safetensors")
    assert kept.read_bytes() == weights and hub.downloads == ["model.safetensors"]


@pytest.mark.parametrize(("name", "room"), [("model.safetensors", 1.2), ("tiny.gguf", 0.9)])
def test_a_disk_without_room_is_named_before_the_download(start, hub, name, room):
    hub.files[name] = weights = hub.files["model.safetensors"]
    err = finish(start(first=with_free_bytes(int(room * len(weights)))))[1]
    assert "it needs up to" in err and "TOT_MODEL_DIR" in err
    assert not hub.downloads


def test_two_first_runs_at_once_convert_once(start, hub):
    hub.flowing.clear()
    first = start()
    assert hub.stalled.wait(120)
    second = start()
    assert "Waiting for another run" in second.stderr.readline()
    hub.flowing.set()
    assert finish(first)[0] == "it runs\n"
    assert finish(second) == ("it runs\n", "")
    assert hub.downloads == ["model.safetensors"]


def test_a_gguf_repository_gives_one_file(start, hub, tmp_path):
    model = convert(tmp_path, hub.files).read_bytes()
    hub.files = dict.fromkeys(["mmproj-Q4_K_M.gguf", "tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf"], model)
    assert finish(start())[0] == finish(start("made-up/tiny:q8_0"))[0] == "it runs\n"
    assert hub.downloads == ["tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf"]
    assert "tiny-Q4_K_M.gguf, tiny-Q8_0.gguf" in finish(start("made-up/tiny:Q2_K"))[1]


def test_what_cannot_be_used_is_refused_before_its_weights_are_fetched(start, hub):
    hub.files = tiny.tiny_repository(model_type="mamba")
    assert "its architecture is mamba" in finish(start())[1]
    assert "has no repository made-up/other" in finish(start("made-up/other"))[1]
    assert not hub.downloads


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_conversion_keeps_the_weights_and_pairs_the_rotary_rows(tmp_path, dtype):
    import gguf
    import numpy as np

    weights = tiny.tiny_weights()
    files = tiny.tiny_repository() | {"model.safetensors": tiny.safetensors(weights, dtype)}
    tensors = gguf.GGUFReader(convert(tmp_path, files)).tensors
    found = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in tensors}
    assert len(found) == len(weights)
    values = weights["model.layers.0.self_attn.v_proj.weight"]
    keys = weights["model.layers.0.self_attn.k_proj.weight"]
    rows = [head + half + row for head in (0, 16) for row in range(8) for half in (0, 8)]
    np.testing.assert_allclose(found["blk.0.attn_v.weight"], values, atol=0.002)
    np.testing.assert_allclose(found["blk.0.attn_k.weight"], keys[rows], atol=0.002)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("config.json", {"rope_scaling": {"type": "yarn"}}, "yarn scaling"),
        ("config.json", {"quantization_config": {"bits": 4}}, "quantized"),
        ("tokenizer.json", {"pre_tokenizer": {"type": "Metaspace"}}, "its tokenizer"),
        ("tokenizer_config.json", {"chat_template": None}, "no chat template"),
    ],
)
def test_conversion_names_what_it_does_not_support(tmp_path, name, change, cause):
    from tot.models.local.convert import Unsupported

    files = tiny.tiny_repository()
    files[name] = json.dumps(json.loads(files[name]) | change).encode()
    with pytest.raises(Unsupported, match=cause):
        convert(tmp_path, files)


SMOLLM3 = {"model_type": "smollm3", "no_rope_layers": [1]}


async def test_smollm3_converts_and_does_not_think(tmp_path, monkeypatch):
    import gguf

    monkeypatch.setenv("TOT_THREADS", "1")
    template = tiny.TEMPLATE + "{% if enable_thinking %}Think.{% endif %}"
    path = convert(tmp_path, tiny.tiny_repository(template, **SMOLLM3))
    assert gguf.GGUFReader(path).fields["general.architecture"].contents() == "smollm3"
    async with LocalModel(path) as model:
        reply = await model.complete(Request("Hi", max_tokens=1))
    assert reply.usage.prompt_tokens == len(["<s>", "H", "i", "</s>"])


@pytest.mark.parametrize("change", [{"no_rope_layers": [0]}, {"use_sliding_window": True}])
def test_a_smollm3_with_other_layers_is_refused(tmp_path, change):
    from tot.models.local.convert import Unsupported

    with pytest.raises(Unsupported, match="attention layers"):
        convert(tmp_path, tiny.tiny_repository(**SMOLLM3 | change))


def test_granite_keeps_its_scale_factors_and_loses_todays_date(tmp_path):
    import gguf

    template = (
        '{%- set system = "Knowledge Cutoff Date: April 2024.\n'
        "Today's Date: \" + strftime_now('%B %d, %Y') + \".\n"
        'You are Granite." %}'
    )
    config = {
        "attention_multiplier": 0.015625,
        "embedding_multiplier": 12.0,
        "residual_multiplier": 0.25,
        "logits_scaling": 8.0,
    }
    files = tiny.tiny_repository(template, model_type="granite", **config)
    fields = gguf.GGUFReader(convert(tmp_path, files)).fields
    names = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{name}"].contents() for name in names] == list(config.values())
    assert fields["tokenizer.chat_template"].contents() == (
        '{%- set system = "Knowledge Cutoff Date: April 2024.\nYou are Granite." %}'
    )


async def test_a_template_that_has_tools_is_given_them_as_they_are(tmp_path, monkeypatch):
    monkeypatch.setenv("TOT_THREADS", "1")
    monkeypatch.delattr("tot.models.text_tools.write_tools")
    path = convert(tmp_path, tiny.tiny_repository(tiny.TEMPLATE_WITH_TOOLS))
    tool = {"type": "function", "function": {"name": "look", "description": "x" * 200}}
    async with LocalModel(path) as model:
        reply = await model.complete(Request("Hi", tools=[tool], max_tokens=1))
    assert reply.usage.prompt_tokens > 200


async def test_a_file_cut_short_is_a_clear_error(tmp_path):
    path = convert(tmp_path, tiny.tiny_repository())
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ModelError, match=r"could not load .*tiny\.gguf"):
        await LocalModel(path).complete(Request("Hello"))


def test_a_xet_download_counts_each_byte_once():
    from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

    from tot.models.local.hub import _as_tqdm

    counts = []
    report = SimpleNamespace(
        total_bytes=100,
        total_bytes_completed=60,
        total_transfer_bytes_completed=80,
        total_bytes_completion_rate=1.0,
        total_transfer_bytes_completion_rate=1.0,
    )
    bar = _as_tqdm(counts.append)
    with XetDownloadProgressReporter(
        reconstruction_desc="", log_level=0, tqdm_class=bar
    ) as reporter:
        reporter.update_progress(report)
    assert sum(counts) == 60
