import itertools

import pytest

from tools.common import json_file
from tools.common.json_edit import put

GAPS = ("", " ", "\n  ", " /* , } */ ", " // , }\r\n")


@pytest.mark.parametrize("trailing", ["", ","])
def test_any_member_can_be_set_or_removed_in_any_layout_and_every_comment_stays(trailing):
    for gap, count, name, value in itertools.product(GAPS, range(4), "abcd", (None, {"x": [1]})):
        members = f"{gap},{gap}".join(f'"{each}": "}},//"' for each in "abc"[:count])
        text = f'{gap}{{"top": {{{gap}{members}{trailing * bool(count)}{gap}}}{gap}}}'
        changed = put(text, ["top", name], value)
        expected = {key: it for key, it in (dict.fromkeys("abc"[:count], "},//") | {name: value}).items() if it}
        assert json_file.parse(changed.encode()) == {"top": expected}, changed
        assert changed.count(", }") >= text.count(", }") - bool(trailing and gap == " ")


def test_the_objects_above_a_member_are_made():
    assert put("{}", ["a", "b"], 1) == '{\n  "a": {\n    "b": 1\n  }\n}'
    assert put('{"a": false}', ["a", "b"], None) == '{"a": false}'
