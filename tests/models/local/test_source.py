"""What the embedded model does before anything is loaded. None of this needs the extra."""

import shutil
import subprocess
import sys

import pytest

from tot import Image, InputError, ModelError, Request, solve
from tot.models.local import LocalModel
from tot.models.local.model import sampling_seed
from tot_tasks import Game24


@pytest.fixture
def gguf_file(tmp_path):
    path = tmp_path / "mine.gguf"
    path.write_bytes(b"GGUF" + bytes(1000))
    return path


def test_making_one_imports_nothing_heavy():
    code = (
        "import sys; from tot.models.local import LocalModel; LocalModel().identity();"
        "print({'xllamacpp', 'gguf', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("source", "small"),
    [
        (None, True),
        ("owner/Model-135M-Instruct", True),
        ("owner/Model-3.2-3B-GGUF:Q8_0", True),
        ("https://huggingface.co/owner/model-mini", True),
        ("owner/Model-3.1-8B-Instruct-GGUF", False),
        ("owner/Model-30B-A3B", False),
        ("owner/Model-8x3b:model.gguf", False),
    ],
)
def test_the_name_tells_whether_a_model_is_small(source, small):
    assert LocalModel(source).small is small
    assert LocalModel(source, small=not small).small is not small


def test_a_file_without_a_count_in_its_name_is_judged_by_size(gguf_file, monkeypatch):
    assert LocalModel(gguf_file).small
    monkeypatch.setattr("tot.models.local.source._SMALL_BYTES", 1000)
    assert not LocalModel(gguf_file).small


def test_a_files_identity_follows_its_content_and_not_its_place(gguf_file, tmp_path):
    identity = LocalModel(gguf_file).identity()
    assert LocalModel(shutil.copy(gguf_file, tmp_path / "moved.bin")).identity() == identity
    gguf_file.write_bytes(b"GGUF" + bytes(999) + b"x")
    assert LocalModel(gguf_file).identity() != identity


def test_each_variant_of_a_repository_has_its_own_identity():
    sources = ["owner/name", "owner/name:Q8_0", "other/name"]
    assert len({LocalModel(source).identity()["model"] for source in sources}) == 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("models/missing.gguf", "cannot read the GGUF file"),
        ("llama", "neither a GGUF file nor a Hugging Face repository"),
        ("", "neither a GGUF file"),
        ("../up/and/away", "neither a GGUF file"),
        (__file__, "is not a GGUF file"),
    ],
)
def test_a_bad_source_is_refused_at_once(source, cause):
    with pytest.raises(InputError, match=cause):
        LocalModel(source)


async def test_a_missing_extra_gives_the_command_that_installs_it(gguf_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match=r"pip install .*\[local\]"):
        await solve(Game24("2 4 6 8"), model=LocalModel(gguf_file))


async def test_a_missing_libgomp_gives_the_command_that_installs_it(
    gguf_file, monkeypatch, tmp_path
):
    failure = "raise ImportError('libgomp.so.1: cannot open shared object file')"
    (tmp_path / "xllamacpp.py").write_text(failure)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xllamacpp", raising=False)
    with pytest.raises(ModelError, match="apt install libgomp1"):
        await solve(Game24("2 4 6 8"), model=LocalModel(gguf_file))


async def test_an_offline_miss_loads_nothing(gguf_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match="offline"):
        await solve(Game24("2 4 6 8"), model=LocalModel(gguf_file, offline=True))


def test_the_seed_of_a_single_prompt_stays_as_it_was():
    assert sampling_seed(Request("Hello", system="Be brief.", seed=3, index=2)) == 2113259534


def test_the_seed_depends_on_the_whole_conversation():
    def after(earlier):
        turns = [("user", "Hi"), ("assistant", earlier), ("user", "Go on")]
        return Request("Go on", conversation=[{"role": r, "content": c} for r, c in turns])

    prefilled = [Request("Go on", prefill=text) for text in (None, "One", "Two")]
    assert len(set(map(sampling_seed, [after("One"), after("Two"), *prefilled]))) == 5


async def test_a_picture_costs_one_branch(gguf_file):
    with pytest.raises(ModelError, match="reads no pictures") as caught:
        await LocalModel(gguf_file).complete(Request("What is this?", images=[Image(b"")]))
    assert caught.value.kind == "request"
