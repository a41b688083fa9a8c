import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.common.shell_words import STAR, simple_words
from tools.errors import ToolError
from tools.skills.active import ActiveSkill, check_scope
from tools.skills.call_patterns import CallPattern, split


def admits(pattern, tool, workspace=Path("/"), **arguments):
    return CallPattern.parse(pattern).matches(tool, arguments, workspace)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Read", "read"),
        ("Glob", "find"),
        ("ls", "find"),
        ("MultiEdit(*.md)", "edit(*.md)"),
        ("WebFetch", "web"),
        ("WebSearch", "web_search"),
        ("Bash(*)", "bash"),
        ("Skill", "skill(load)"),
        ("mcp__github__get_Issue", "github_get_Issue"),
        ("mcp__github", "github_*"),
        ("mcp__github__*", "github_*"),
        ("TodoWrite", "todo"),
        ("Unknown", "Unknown"),
    ],
)
def test_other_agents_names_become_ours(written, meant):
    assert str(CallPattern.parse(written)) == meant and CallPattern.parse(meant) == CallPattern.parse(written)


def test_a_space_before_the_bracket_does_not_free_the_tool():
    assert [str(CallPattern.parse(each)) for each in split("Bash (ls -l), Read")] == ["bash(ls -l)", "read"]


@pytest.mark.parametrize("pattern", ["Bash(git status:*)", "Bash(git status *)"])
def test_a_command_pattern_admits_that_command_alone(pattern):
    fine = ["git status", " git  status -s\n", "git status 'a; $(b)' \"c\nd\"", "git status \\$x *.py a#b @{1}"]
    assert all(admits(pattern, "bash", command=command) for command in fine)
    endings = ["; x", " && x", " | x", " &", "\nx", " $(x)", " `x`", ' "$(x)"', ' "`x`"', " $HOME", " $'a'", " > f"]
    endings += [" 2>&1", " <f", " <(x)", " #'\nx\n'", " 'open", "es", "\\\nes", " \\"]
    starts = ["A=1 ", "A+=1 ", "env ", "x; ", "(", "./", "! "]
    refused = [f"git status{each}" for each in endings] + [f"{each}git status" for each in starts]
    assert not [each for each in [*refused, "git", "'git status'", ""] if admits(pattern, "bash", command=each)]


@pytest.mark.parametrize(
    ("pattern", "command", "admitted"),
    [
        ("Bash(make test)", "make 'test'", True),
        ("Bash(make test)", "make test install", False),
        ("Bash(git * main)", "git merge -q main", True),
        ("Bash(* --version)", "A=1 x --version", False),
        ("Bash(ls*)", "lsof", True),
        ("Bash(rm '*')", "rm *", False),
        ("Bash(rm '*')", "rm a", False),
        ("Bash(ls [ab])", "ls a", False),
    ],
)
def test_only_an_unquoted_star_is_a_wildcard(pattern, command, admitted):
    assert admits(pattern, "bash", command=command) == admitted


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.sampled_from([*"a '\"\\#\n\t\r;$=!*", "'a b'", '"\\""', " "]), max_size=8).map("".join))
def test_the_words_are_those_that_bash_sees(tail):
    command = f"printf '%s\\0' x {tail}"
    if words := simple_words(command):
        printed = subprocess.run(["bash", "-fc", command], capture_output=True, check=True).stdout.decode()
        assert printed.split("\0")[:-1] == [word.replace(STAR, "*") for word in words[2:]]


@pytest.mark.parametrize(
    ("pattern", "path", "admitted"),
    [
        ("Read(docs/**)", "docs/a/b.txt", True),
        ("Read(docs/**)", "docs", True),
        ("Read(./docs/)", "docs/a", True),
        ("Read(/docs)", "docs/a", True),
        ("Read(docs/**)", "docs/../secret", False),
        ("Read(docs/**)", "docs/out/secret", False),
        ("Read(docs/**)", "docs2/a", False),
        ("Read(linked/**)", "linked/secret", False),
        ("Read(docs/*.{md,txt})", "docs/a.txt", True),
        ("Read(docs/*.md)", "docs/a/b.md", False),
        ("Read(docs/*.md)", "docs", False),
        ("Read(**/docs/**)", "docs", True),
        ("Read(*.md)", "deep/a.md", True),
        ("Read(*.md)", "../a.md", False),
        ("Read(*.md)", "alias.md", False),
        ("Read(*.md)", "folder.md", False),
        ("Read(*.md)", ".", False),
        ("Read(**)", ".", True),
        ("Read(**)", "..", False),
        ("Read(/{outside}/**)", "linked/secret", True),
        ("Read(~/notes/**)", "~/notes/a", True),
        ("Read(~/notes/**)", "~/a", False),
    ],
)
def test_a_path_pattern_goes_by_real_paths(context, put, pattern, path, admitted):
    put("docs/a.txt"), put("folder.md/a"), put("code.py")
    for link, target in {"docs/out": context.home, "linked": context.home, "alias.md": "code.py"}.items():
        (context.workspace / link).symlink_to(target)
    pattern = pattern.replace("{outside}", str(context.home))
    assert admits(pattern, "read", context.workspace, path=path) == admitted


def test_a_screenshot_of_a_file_needs_a_scope_that_reads_it(tmp_path):
    skill = ActiveSkill(name="look", source="user", folder="/skills/look", body="", scope=("web", "read(docs/**)"))
    for url in ("https://docs.example/", (tmp_path / "docs/a b.pdf").as_uri()):
        check_scope([skill], "web", {"url": url}, tmp_path)
    with pytest.raises(ToolError, match="Refused"):
        check_scope([skill], "web", {"url": (tmp_path / "notes.txt").as_uri()}, tmp_path)


def test_hosts_and_actions_can_be_named():
    urls = ["https://Docs.example/a", "https://docs.example.other.example", "https://a.example\\@docs.example", "[", ""]
    assert [admits("WebFetch(domain:docs.example)", "web", url=url) for url in urls] == [True] + [False] * 4
    assert admits("jobs(list)", "jobs", action="list") and not admits("jobs(list)", "jobs", action="stop")
    assert admits("mcp__git", "git_log") and not admits("mcp__git", "github_log")


@pytest.mark.parametrize("written", ["Bash(ls", "Bash()", "Bash(ls | wc)", "Bash(ls)x", "Read(../**)", "Read(!a)", ""])
def test_a_pattern_that_is_not_understood_admits_nothing(written):
    pattern = CallPattern.parse(written)
    assert not pattern.is_valid
    assert not any(pattern.matches(tool, {"command": "ls", "path": "b"}, Path("/")) for tool in ("bash", "read"))


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ("Bash", "bash(ls)"),
        ("Bash(git:*)", "bash(git log *)"),
        ("Bash(git log *)", "bash(git log)"),
        ("Bash(ls*)", "bash(ls *)"),
        ("Read", "read(*.md)"),
        ("Read(docs/**)", "read(docs/api/*.md)"),
        ("mcp__git", "git_log"),
        ("web(domain:*.a.example)", "web(domain:b.a.example)"),
    ],
)
def test_covering_goes_one_way(wide, narrow):
    wide, narrow = CallPattern.parse(wide), CallPattern.parse(narrow)
    assert wide.covers(narrow) and narrow.covers(narrow) and not narrow.covers(wide)
