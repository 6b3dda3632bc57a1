import os
import shutil
from pathlib import Path

import pytest

from tot import InputError
from tot.base.outputs import check_destination, write_output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "state")
    monkeypatch.chdir(tmp_path)


def test_our_own_file_is_replaced_and_keeps_one_marker():
    for text in ("one", "two", "two", "three"):
        write_output(Path("new/out.txt"), text)
    assert Path("new/out.txt").read_text() == "three"
    assert len(list(Path("state/written").iterdir())) == 1


@pytest.mark.parametrize("name", ["mine.txt", "edited.txt", "copy.txt", "link.txt"])
def test_a_user_s_file_is_kept(name):
    Path("mine.txt").write_text("mine")
    Path("link.txt").symlink_to("mine.txt")
    write_output(Path("edited.txt"), "ours")
    shutil.copy("edited.txt", "copy.txt")
    Path("edited.txt").write_text("ours, corrected")
    before = Path(name).read_text()
    with pytest.raises(InputError, match="did not write"):
        write_output(Path(name), "new")
    assert Path(name).read_text() == before


def test_an_input_is_refused_even_if_we_wrote_it():
    write_output(Path("out.csv"), "ours")
    with pytest.raises(InputError, match="also uses"):
        check_destination(Path("out.csv"), [Path("out.csv").absolute()])


def test_an_empty_file_and_a_device_are_taken():
    Path("made-by-mktemp").touch()
    write_output(Path("made-by-mktemp"), "ours")
    write_output(Path(os.devnull), "ours")
    assert Path("made-by-mktemp").read_text() == "ours"


def test_a_place_that_cannot_be_written_is_found_early():
    Path("file").write_text("mine")
    for name in (".", "file/out.txt"):
        with pytest.raises(InputError, match="cannot write"):
            check_destination(Path(name))


def test_without_a_state_folder_the_file_is_still_written():
    Path("state").write_text("not a folder")
    write_output(Path("out.txt"), "ours")
    assert Path("out.txt").read_text() == "ours"
