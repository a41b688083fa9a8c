import json

import pytest

from tools.ask import ask
from tools.builtin import TOOLS
from tools.errors import ToolError
from tools.files.edit import edit
from tools.shell.bash import bash


def test_the_builtin_schemas_are_small_and_plain():
    schemas = [{"name": each.name, "description": each.description, "parameters": each.parameters} for each in TOOLS]
    text = json.dumps(schemas)
    assert len(text) < 550 * len(TOOLS) and not any(noise in text for noise in ("$ref", "anyOf", '"title"'))


def test_a_count_too_large_for_a_grammar_is_checked_but_not_in_the_schema():
    assert ask.parameters["properties"]["question"] == {"type": "string"}
    assert ask.parameters["properties"]["choices"]["maxItems"] == 12
    with pytest.raises(ToolError, match="at most 4000 characters"):
        ask.validate({"question": "?" * 4001})


def test_a_nested_model_is_inlined():
    assert edit.parameters["properties"]["edits"]["items"] == {
        "type": "object",
        "properties": {"oldText": {"type": "string"}, "newText": {"type": "string"}, "replaceAll": {"type": "boolean"}},
        "required": ["oldText", "newText"],
    }


def test_null_means_left_out_and_numbers_may_come_as_text():
    arguments = bash.validate({"command": "ls", "timeout": "5", "background": None})
    assert arguments == {"command": "ls", "timeout": 5, "background": False, "secrets": None}


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [({}, "command"), ({"command": "ls", "cwd": "/"}, "cwd"), ({"command": "ls", "timeout": float("inf")}, "timeout")],
)
def test_bad_arguments_are_named_with_the_right_ones(arguments, fault):
    with pytest.raises(ToolError, match=rf"{fault}: .* bash takes: command, timeout, background"):
        bash.validate(arguments)


def test_tools_that_can_change_something_are_write_class_unless_told_the_action():
    access = {each.name: each.traits_of({}).access for each in TOOLS}
    assert {access[name] for name in ("bash", "jobs", "write", "edit", "skill")} == {"write"}


async def test_ask_gives_the_persons_answer(context):
    context.answers.put_nowait("green")
    result = await context.run(ask, question="Which?", choices=["red", "green"])
    assert context.questions == [("Which?", ["red", "green"])]
    assert result.text.endswith("green") and result.details == {"answer": "green"}
