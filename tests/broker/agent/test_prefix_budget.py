import pytest

from broker.agent import context_window, prompt
from broker.protocol import events as e
from broker.setup.instructions import InstructionFile
from tests.support.harness import of
from tests.support.provider import Call, Fail, Say
from tests.support.skills import put_skill
from tools.base.tool import Declaration, Tool
from tools.base.traits import Traits
from tools.builtin import TOOLS
from tools.extensions.lookup import lookup_tools, search

RULES = "".join(f"Rule {number}: keep the café tidy.\n" for number in range(1, 171))


def served(count):
    declarations = (Declaration(f"crm_op{n}", f"Does the task{n}x. " * 9, {"type": "object"}) for n in range(count))
    return [Tool(search, Traits("read"), declared=it, is_extension=True, mcp_server="crm") for it in declarations]


def build(workspace, window, tools=TOOLS):
    paths = (folder / "AGENTS.md" for folder in (workspace.parent, workspace))
    files = [InstructionFile(path, path.read_text()) for path in paths if path.exists()]
    return prompt.build(workspace, tools, files=files, window=window, lookup_tools=[*lookup_tools({}).values()])


def names(tools):
    return [tool.name for tool in tools]


@pytest.mark.parametrize("window", [2048, 4096, 8000, 32_768, 200_000])
def test_the_prefix_takes_at_most_half_of_the_window_and_accounts_for_every_tool(tmp_path, window):
    (tmp_path / "AGENTS.md").write_text(RULES * 20)
    tools = [*TOOLS, *served(900)]
    prefix = build(tmp_path, window, tools)
    assert context_window.prefix_tokens(prefix) <= window / 2 + 10
    assert {*names(prefix.tools), *names(prefix.left_out)} - {"find_tools", "use_tool"} == set(names(tools))


def test_there_are_never_no_tools(tmp_path):
    prefix = build(tmp_path, 100)
    assert names(prefix.tools) == ["bash", "read"] and not prefix.looked_up


def test_a_file_that_is_cut_says_where_it_goes_on_and_a_short_one_stays_whole(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (tmp_path / "AGENTS.md").write_text(RULES)
    (inner / "AGENTS.md").write_text("Be brief.")
    prefix = build(inner, 4096)
    shown = prefix.system.count("tidy.")
    assert shown > 30 and f"Rule {shown}: keep the café tidy.\n[The file goes on at line {shown + 1};" in prefix.system
    assert prefix.system.endswith("Be brief.") and [it.is_shortened for it in prefix.sections[-2:]] == [True, False]
    assert RULES.strip() in build(inner, 8000).system


def test_files_whose_headings_alone_would_fill_the_window_are_left_out_and_named(tmp_path):
    files = [InstructionFile(tmp_path / f"{number}.md", RULES) for number in range(100)]
    prefix = prompt.build(tmp_path, TOOLS, files=files, window=4096)
    assert context_window.prefix_tokens(prefix) <= 2100
    assert prefix.sections[0].size and (prefix.sections[-1].size, prefix.sections[-1].is_shortened) == (0, True)


@pytest.mark.parametrize(
    ("count", "window", "listed"),
    [(45, 32_768, "- crm_op44: Does the"), (300, 128_000, "crm_op298, crm_op299"), (900, 32_768, "crm (900 tools")],
)
def test_the_list_of_mcp_tools_loses_detail_to_fit(tmp_path, count, window, listed):
    prefix = build(tmp_path, window, [*TOOLS, *served(count)])
    assert listed in prefix.system and names(prefix.tools) == [*names(TOOLS), "find_tools", "use_tool"]


def test_mcp_tools_under_a_tenth_are_offered_up_to_the_count_that_providers_take(tmp_path):
    assert not build(tmp_path, 32_768, [*TOOLS, *served(30)]).left_out
    prefix = build(tmp_path, 1_000_000, [*TOOLS, *served(200)])
    assert len(prefix.tools) == 128 and {tool.reason for tool in prefix.left_out} == {"count"}


def test_a_search_finds_by_name_or_keyword_and_is_bounded():
    tools = {tool.name: tool for tool in served(900)}
    assert search(tools, "crm_op7, crm_op8").count('"parameters"') == 2
    assert search(tools, "Task77x").startswith('<untrusted_tool>\n{"name":"crm_op77"')
    assert all(len(text := search(tools, query)) < 5000 and "more" in text for query in ("crm", "", "zebra"))


async def test_a_window_of_4096_has_room_for_work_beside_instructions_and_skills(harness, provider):
    provider.window = 4096
    harness.write_models(contextWindow=4096, maxTokens=1024)
    (harness.workspace / "AGENTS.md").write_text(RULES)
    for number in range(40):
        put_skill(harness.home / "skills", f"skill-{number}", description="Does much. " * 20)
    grep = Call("use_tool", name="grep", arguments='{"pattern": "Rule 170"}')
    provider.script(Call("find_tools", query="grep"), grep, Say("Found."))
    turn = await (await harness.session()).ask("Find the last rule")
    [prefix] = of(e.PrefixSet, turn)
    assert {"bash", "read", "edit", "write"} < set(names(prefix.tools)) and {"browser", "grep"} <= prefix.looked_up
    assert "Rule 170" in of(e.ToolResult, turn)[1].text and of(e.TurnEnded, turn)[0].reason == "done"
    assert not of(e.Compacted, turn) and not provider.overflows


async def test_a_window_that_a_refusal_names_gets_fewer_tools_in_the_same_turn(chat, provider):
    provider.script(Fail(400, "The model is loaded with context length of only 4096 tokens"))
    turn = await chat.ask("hi")
    before, after = of(e.PrefixSet, turn)
    assert not before.left_out and after.left_out and of(e.TurnEnded, turn)[0].reason == "done"
