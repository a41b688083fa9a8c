from dataclasses import replace
from pathlib import Path

import pytest

from tools.agents.kinds import parse_kind
from tools.agents.library import AgentLibrary

CLEAN = """\
---
name: auditor
description: Audits: ledgers
tools: Read, Bash(git log:*)
isolation: worktree
---
Be exact.
"""


def parse(content):
    return parse_kind(content if isinstance(content, bytes) else content.encode(), "user", Path("/agents/file.md"))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "\n\n" + CLEAN.replace("\n", " \n").rstrip(),
        CLEAN.replace("Read, Bash(git log:*)", '["Read", "Bash(git log:*)"]'),
        CLEAN.replace(" Read, Bash(git log:*)", "\n  - Read\n  - Bash(git log:*)"),
    ],
)
def test_a_file_is_read_as_people_save_it(saved):
    kind = parse(CLEAN)
    assert (kind.description, kind.tools, kind.needs_worktree) == ("Audits: ledgers", ("Read", "Bash(git log:*)"), True)
    assert parse(saved) == kind


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Notes", "no front matter"),
        (b"---\nname: a\n", "no closing"),
        ("---\nname: Höhe\n---\n".encode("cp1252"), "UTF-8"),
        ("---\nmaxTurns: many\n---\n", "whole number"),
        ("---\nallowed-tools: Read\n---\n", "sets no limit"),
        ("---\ndisallowedTools: Bash(a | b)\n---\n", "not understood"),
        ("---\ntools: {read: true}\n---\n", "names of tools"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(content, cause):
    assert cause in parse(content).error


def test_a_file_gets_no_further_rights_and_what_is_not_used_is_named():
    kind = parse("---\npermissionMode: bypassPermissions\ncolor: red\n---\n")
    assert len(kind.notes) == 2 and replace(kind, notes=()) == parse("---\nname: file\n---\n")


def test_the_persons_own_kind_wins_and_the_loser_says_so(tmp_path):
    for folder in ("agents", "work/.claude/agents/team", "user/.claude/agents"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "review.md").write_text("---\nname: review\n---\n")
    kinds = AgentLibrary(tmp_path / "agents", tmp_path / "user").kinds([tmp_path / "work"] * 2)
    assert [(kind.name, kind.source) for kind in kinds if not kind.error] == [
        ("review", "user"),
        ("explore", "builtin"),
    ]
    assert [kind.source for kind in kinds if "same name" in (kind.error or "")] == ["workspace", "claude", "builtin"]
