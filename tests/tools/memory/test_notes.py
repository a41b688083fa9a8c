import pytest

from tools.errors import ToolError
from tools.memory import notes

TEXT = "# Tea\n\n- Likes tea\n- Likes tea with milk,\n  but no sugar\n  - Oat milk\nPlain line\n"


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        ("Likes tea", None, "- Likes tea", ""),
        ("- Likes tea", "Likes coffee", "- Likes tea", "- Likes coffee"),
        ("no sugar", None, "- Likes tea with milk,\n  but no sugar", ""),
        ("milk, but no", "lemon and", "- Likes tea with milk,\n  but no sugar", "- Likes tea with lemon and sugar"),
        ("Oat", "Soy", "  - Oat milk", "  - Soy milk"),
        ("Plain line", "Other line", "Plain line", "Other line"),
    ],
)
def test_a_change_names_whole_notes_and_can_be_taken_back(old, new, before, after):
    change = notes.replacing(TEXT, old, new)
    assert change == notes.Change(before, after)
    assert sorted(change.inverse.apply(change.apply(TEXT)).splitlines()) == sorted(TEXT.splitlines())


@pytest.mark.parametrize(("old", "message"), [("milk", "occurs 2 times"), ("coffee", "holds:\n# Tea")])
def test_a_miss_says_what_is_there(old, message):
    with pytest.raises(ToolError, match=message):
        notes.replacing(TEXT, old, None)


def test_a_note_is_added_once():
    assert notes.adding(TEXT, "* Likes tea ") is None
    assert notes.adding("", "One\r\ntwo").apply("") == "- One\n  two\n"


def test_an_edit_keeps_what_changed_meanwhile():
    assert notes.merge("- a\n- b\n- c\n", "- A\r\n\r\n- b\r\n- c", "- a\n- c\n- d\n") == "- A\n\n- c\n- d\n"
