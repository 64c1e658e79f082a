import pytest

import fpgame
from fpgame.io.case_file import case_path

CLEAN = case_path("residuals").read_text(encoding="utf-8")
FROM_FILES = """
game = { file = "tables/game.csv", baseline = 1 }
initial = { shape = "samples", file = "tables/stimuli.csv" }
time = { end = 1 }
"""


@pytest.mark.parametrize("name", fpgame.example_names())
def test_every_example_loads_and_says_what_it_shows(name):
    assert fpgame.load_case(name).time.end > 0
    assert case_path(name).read_text(encoding="utf-8").startswith("# ")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.upper().encode(),
        CLEAN.replace("_", "-").encode(),
    ],
    ids=["byte-order mark", "utf-16", "crlf", "capitals", "hyphens"],
)
def test_a_case_as_people_save_it_is_the_clean_case(tmp_path, saved):
    (tmp_path / "case.toml").write_bytes(saved)
    assert fpgame.load_case(tmp_path / "case.toml") == fpgame.load_case("residuals")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("[0.2, 0.3]", "[0,2, 0,3]"), "has 4 entries"),
        (CLEAN.replace("= 0.5", "= 0,5"), "not valid TOML"),
        (CLEAN + "END = 5\n", "occurs twice"),
        (CLEAN.replace("[learning]", "[lerning]"), "did you mean 'learning'"),
        (CLEAN.replace("[time]", ""), "unknown key 'end'"),
        ("", "game: is missing"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "case.toml").write_text(text, encoding="utf-8")
    with pytest.raises(fpgame.InputError, match=message):
        fpgame.load_case(tmp_path / "case.toml")


def test_files_are_found_beside_the_case_and_columns_go_by_name(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/game.csv").write_text(",hawk,dove\nhawk,1,4\ndove,2,2\n")
    (tmp_path / "tables/stimuli.csv").write_text("Dove;Hawk\n1,5;2\n3;0\n")
    (tmp_path / "case.toml").write_text(FROM_FILES)
    case = fpgame.load_case(tmp_path / "case.toml", {"game.payoffs[1][0]": 3})
    assert case.payoffs.tolist() == [[2, 5], [4, 3]]
    assert case.initial.stimuli.tolist() == [[2, 1.5], [0, 3]]


@pytest.mark.parametrize(
    ("actions", "header"),
    [
        (["Always Defect", "Tit for Tat"], "tit_for_tat,always_defect"),
        (["cafe\u0301", "the\u0301"], "thé,café"),
        (["hawk ", " dove"], "dove,hawk"),
        (["hawk", "dove"], "s_dove,s_hawk"),
        (["stag", "no stag"], "No stag (stimulus),Stag (stimulus)"),
    ],
)
def test_columns_go_by_name_however_it_is_spelt(tmp_path, actions, header):
    file = tmp_path / "stimuli.csv"
    file.write_text(f"{header}\n3,5\n", encoding="utf-8")
    changes = {"game.actions": actions, "initial.shape": "samples", "initial.file": str(file)}
    assert fpgame.load_case("residuals", changes).initial.stimuli.tolist() == [[5, 3]]


def test_actions_rename_a_labelled_game_but_never_swap_its_labels():
    def renamed(*actions):
        return fpgame.load_case("residuals", {"game.name": "hawk-dove", "game.actions": actions})

    assert renamed("Hawk", "pigeon").actions == ("Hawk", "pigeon")
    with pytest.raises(fpgame.InputError, match="cannot reorder them"):
        renamed("Dove", "Hawk")


def test_an_override_replaces_what_it_outdates():
    changes = {"game.name": "rock-paper-scissors", "game.baseline": 1, "initial.shape": "point"}
    case = fpgame.load_case("three-cycle", changes)
    assert case.actions == ("rock", "paper", "scissors")
    assert case.initial == fpgame.Point(center=[2, 1, 1])
