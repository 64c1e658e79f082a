from pathlib import Path

import pytest

from fpgame.errors import InputError
from fpgame.io.folder import output_folder


def write(folder, files, **options):
    with output_folder(folder, **options) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def visible(folder):
    return {name: text for name, text in contents(folder).items() if name != ".fpgame.json"}


def test_a_rerun_replaces_its_files_and_removes_only_its_stale_ones(tmp_path):
    write(tmp_path, {"0.vtu": "old", "1.vtu": "old", "2.vtu": "old"})
    write(tmp_path, {"refine.csv": "another command's"})
    (tmp_path / "2.vtu").write_text("edited")
    (tmp_path / "mine.vtu").write_text("mine")
    write(tmp_path, {"0.vtu": "new"}, stale=["*.vtu"])
    assert visible(tmp_path) == {
        "0.vtu": "new",
        "2.vtu": "edited",
        "mine.vtu": "mine",
        "refine.csv": "another command's",
    }
    write(tmp_path, {"refine.csv": "again"})
    assert (tmp_path / "refine.csv").read_text() == "again"


@pytest.mark.parametrize("written_first", [False, True])
def test_a_users_file_is_never_overwritten(tmp_path, written_first):
    write(tmp_path, {"a.csv": "old"} | ({"b.csv": "old"} if written_first else {}))
    (tmp_path / "b.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="was changed" if written_first else "is not fpgame's"):
        write(tmp_path, {"a.csv": "new", "b.csv": "new"})
    assert contents(tmp_path) == before


def test_a_clash_is_found_before_the_work(tmp_path):
    (tmp_path / "a.csv").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"a\.csv"), output_folder(tmp_path, names=["a.csv"]):
        pytest.fail("the block ran")


def test_an_interrupt_changes_nothing(tmp_path):
    write(tmp_path, {"a": "old"})
    before = contents(tmp_path)
    for folder in (tmp_path, tmp_path / "new" / "nested"):
        with pytest.raises(KeyboardInterrupt), output_folder(folder) as staging:
            (staging / "a").write_text("new")
            raise KeyboardInterrupt
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(6))
def test_an_interrupt_among_the_final_moves_is_undone(tmp_path, monkeypatch, failing_move):
    write(tmp_path, {"a": "old", "stale": "old"})
    before = contents(tmp_path)
    rename, count = Path.rename, iter(range(100))

    def interrupted(source, target):
        if next(count) == failing_move:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, {"a": "new", "b": "new"}, stale=["stale"])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", ["file", "file/below"])
def test_an_unusable_folder_is_bad_input(tmp_path, place):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="choose another folder"):
        write(tmp_path / place, {"a": ""})
    assert contents(tmp_path) == {"file": "mine"}
