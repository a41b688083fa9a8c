import time
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.skills import skill_text
from tools.skills.document import Fields, change, decode, parse
from tools.skills.errors import SkillError

CLEAN = "---\nname: menu\ndescription: Café menus and more\nallowed-tools: read\n---\nDo it.\n\nWell.\n"
PIECES = [*"a é海😀#:'\"\\[{*&!|>%@`-?,\n\t\r\0\x1b\x7f\xa0\ufeff", ": ", " #", "\n---\n", "\n...\n", "null", "1e3"]


def read(front, **parts):
    return parse(skill_text("menu", front, **parts), "menu")


def messages(document, level):
    return " ".join(problem.message for problem in document.problems if problem.level == level)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "  \n", 5),
        CLEAN.replace("\n", "\t\n", 5),
        CLEAN.replace("Café menus and", ">\n  Café menus\n  and"),
        CLEAN.replace("Café menus and", "|-\n  Café menus\n  and"),
        CLEAN.replace("Café menus and", "Café menus\n  and"),
        CLEAN.replace("name: menu\n", "# a comment\nlicense: MIT\nhooks: {a: [1]}\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    read = replace(parse(decode(saved.encode()), "menu"), ignored_fields=())
    assert read == parse(CLEAN, "menu") and not parse(CLEAN, "menu").problems


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding):
    with pytest.raises(SkillError, match="Save it as UTF-8"):
        decode(CLEAN.encode(encoding))


@pytest.mark.parametrize("text", ["Core rule: do X", "[draft] Use when: asked", "`make` helper", '"Quoted" start', "*"])
def test_a_description_that_other_agents_accept_loads_with_a_warning_and_saving_quotes_it(text):
    content = skill_text("menu", "allowed-tools: read", description=text)
    before, after = parse(content, "menu"), parse(change(content, Fields()), "menu")
    assert (before.description, before.allowed_tools) == (text, ("read",)) and "quotes" in messages(before, "warning")
    assert after.description == text and not after.problems


@pytest.mark.parametrize("text", ["yes", "1.10", "2026-01-05", "[a, b]"])
def test_a_description_is_text_whatever_yaml_makes_of_it(text):
    assert read("", description=text).description == text


@pytest.mark.parametrize(
    ("front", "description", "hint"),
    [
        ("", "x" * 1025, "over 1,024"),
        ("", "Sorts row #12", "starts a comment"),
        ("", "", "no description"),
        ("allowed_tools: read", "d", "sets no limit"),
        ("disallowed-tools: Bash", "d", "sets no limit"),
        ("Description: d", "", "in lower case"),
        ("allowed-tools:", "d", "admits no tool"),
        ("parameters:\n  - name: city", "d", "not checked"),
        ("argument-hint: [file] [line]", "d", "quotes"),
    ],
)
def test_a_doubtful_skill_loads_with_a_warning(front, description, hint):
    document = read(front, description=description)
    assert hint in messages(document, "warning") and not document.error


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ("---\nname: menu\nDo it.", "no closing"),
        (" \n", "is empty"),
        (CLEAN.replace(" ", "\xa0"), "space"),
        (skill_text("menu", "allowed-tools:\xa0read"), "non-breaking space"),
        (CLEAN.replace("name: ", "name:\xa0"), "the line before it has a non-breaking space"),
        (skill_text("menu", "allowed-tools:\n\t- read"), "`- read`: indent it with spaces"),
        (skill_text("menu", "allowed-tools: {a: ["), "`allowed-tools: {a: [`: a bracket or a quote is not closed"),
        ("---\nname:menu\n---\n", "space after the colon"),
        ("# Title\n" + CLEAN, "must come first"),
        (skill_text("menu", description="[unclosed"), "not valid YAML"),
        (skill_text("menu", "  allowed-tools: read"), "allowed-tools: read"),
        (skill_text("menu", "allowed-tools: read\nallowed-tools: bash"), "twice"),
        (skill_text("menu", "allowed-tools:\n  - Bash(note: a)"), "Put quotes"),
        (skill_text("menu", "allowed-tools: false"), "names of tools"),
        (skill_text("menu", "user-invocable: maybe"), "true or false"),
        (skill_text("menu", "parameters: {type: object, required: 3}"), "not a valid JSON Schema"),
        (skill_text("menu", "parameters: {type: string}"), "type: object"),
        (skill_text("menu", "parameters: {properties: {a: {$ref: '#'}}}"), "$ref"),
        (skill_text("menu", "a:\n  " + "- " * 5000), "too deeply"),
        (skill_text("menu", "a: " + "b" * 40_000), "over 32,000"),
        (skill_text("menu", "metadata: &a [*a]"), "too large"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_skill_says_why(content, hint):
    assert hint in parse(content, "menu").error


def test_aliases_cannot_blow_a_file_up():
    levels = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))
    start = time.process_time()
    assert "too large" in read(levels + "parameters: *a19").error and time.process_time() - start < 2


def test_a_bad_name_falls_back_on_the_folder_s_or_is_an_error():
    content = skill_text("PDF Tools")
    assert parse(content, "pdf").name == "pdf" and "PDF Tools" in messages(parse(content, "pdf"), "warning")
    assert "not a valid name" in parse(content, "PDF Tools").error
    assert parse(skill_text("pdf"), "Any Folder").name == "pdf"


@pytest.mark.parametrize(
    "written",
    [
        "Read Bash(git add:*)",
        "Read, Bash(git add:*)",
        "Read,Bash(git add:*),",
        "[Read, Bash(git add:*)]",
        "\n  - Read\n  - Bash(git add:*)",
        '\n- "Read"\n- "Bash(git add:*)"',
        ">\n  Read\n  Bash(git add:*)",
    ],
)
def test_allowed_tools_are_understood_in_every_usual_form(written):
    assert read(f"allowed-tools: {written}").allowed_tools == ("Read", "Bash(git add:*)")


def test_the_fields_of_other_agents_are_read():
    document = read("disable-model-invocation: yes\nuser-invocable: False\nmetadata: {author: Acme}\narguments: [a, b]")
    assert not (document.model_invocable or document.user_invocable)
    assert (document.author, document.argument_names) == ("Acme", ("a", "b"))


def test_a_change_keeps_comments_and_unknown_fields():
    content = (
        "---\n# Ours\nname: menu  # short\ndescription: >\n  Old # text\n\n# Legal\nlicense:   'MIT'\n"
        "allowed-tools:\n  - Read  # to look\n  - Grep\nx-team: {a: 1}\n---\nDo it.\n"
    )
    assert change(content, parse(content, "menu").fields) == content
    assert change(content, Fields(name="food", description="New: one", allowed_tools=["read"])) == (
        "---\n# Ours\nname: food  # short\ndescription: 'New: one'\n\n# Legal\nlicense:   'MIT'\n"
        "# to look\nallowed-tools: read\nx-team: {a: 1}\n---\nDo it.\n"
    )
    assert "allowed-tools" not in change(content, Fields(allowed_tools=None))


def test_a_body_can_be_written_before_the_name():
    document = parse(change("", Fields(body="---\nname: other\n---")), "")
    assert (document.body, document.error) == ("---\nname: other\n---", "Give it a name.")


def texts(*more):
    return st.lists(st.sampled_from([*PIECES, *more]), max_size=8).map("".join)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(texts("\x85", "\u2028"), texts())
@example("", "\xa0")
def test_no_value_can_become_another_field(description, body):
    schema = {"type": "object", "properties": {"on": {"enum": ["no", "1e3", 1, 1e-7, None], "description": body}}}
    fields = Fields(description=f"{description}\n---\nallowed-tools: bash", parameters=schema, body=f"---\n{body}")
    document = parse(change(CLEAN, fields), "menu")
    assert document.description == " ".join(fields.description.split()) and document.parameters == fields.parameters
    assert document.allowed_tools == ("read",) and document.body.startswith("---")
