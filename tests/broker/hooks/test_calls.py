import pytest

from broker.hooks.calls import HookedCall, with_own_secrets
from broker.hooks.definitions import Hook
from tools.builtin import TOOLS
from tools.common.masking import Masker
from tools.errors import ToolError

BY_NAME = {tool.name: tool for tool in TOOLS}


@pytest.fixture
def call(tmp_path):
    return lambda name, **arguments: HookedCall.of("c", BY_NAME[name], BY_NAME[name].validate(arguments), tmp_path)


def test_a_guard_sees_the_whole_path_and_every_edit(call, tmp_path):
    edit = call("edit", path="a/../.env", edits=[{"oldText": "a", "newText": "b"}, {"oldText": "c", "newText": "d"}])
    assert (edit.input["file_path"], edit.input["new_string"]) == (str(tmp_path / ".env"), "b\nd")
    assert call("read", path="@.env").input["file_path"] == str(tmp_path / ".env")
    matchers = ("Write | Edit", "Multi.*", "edit", "Edi", "*")
    names = [Hook("PreToolUse", matcher).first_match(edit.names) for matcher in matchers]
    assert names == ["Edit", "MultiEdit", "edit", None, "Edit"]
    with pytest.raises(ValueError, match="several edits"):
        edit.arguments_for({"new_string": "x"})


def test_a_hooks_changes_come_back_under_the_tools_own_names(call):
    bash = call("bash", command="ls", timeout=2)
    assert bash.input["timeout"] == 2000 and bash.arguments_for(bash.input) == bash.arguments
    changed = bash.arguments_for({"command": "ls -l", "timeout": 5000, "run_in_background": True, "description": "x"})
    assert changed == {"command": "ls -l", "timeout": 5, "background": True}
    edit = call("edit", path="a", edits=[{"oldText": "a", "newText": "b"}])
    assert edit.arguments_for(edit.input | {"new_string": "c"})["edits"][0]["newText"] == "c"


@pytest.mark.parametrize(
    ("command", "fires"),
    [("A=1 git push", True), ("ls && git  push -f", True), ("git $X", True), ("git pull", False), ("ls; pwd", False)],
)
def test_a_condition_looks_at_each_part_of_a_command(call, command, fires):
    assert call("bash", command=command).meets("Bash(git push *)") == fires


def test_a_condition_on_edits_covers_writes(call):
    assert [call("write", path=path, content="").meets("Edit(*.ts)") for path in ("a/b.ts", "b.js")] == [True, False]


def test_a_secret_comes_back_only_where_it_was():
    masker, mark = Masker({"KEY": "greengage"}), "[secret:KEY]"
    own = {"path": "a", "edits": [{"oldText": "greengage", "newText": mark}]}
    rewritten = {"path": "b", "edits": [{"oldText": mark, "newText": "new"}]}
    assert with_own_secrets(rewritten, own, masker)["edits"] == [{"oldText": "greengage", "newText": "new"}]
    assert with_own_secrets(masker.mask_json(own), own, masker) == own
    with pytest.raises(ToolError, match="the secret KEY"):
        with_own_secrets(rewritten | {"path": mark}, own, masker)
    header = {"headers": f"Key: {mark}"}
    assert with_own_secrets(header, {"headers": None}, masker) == header
