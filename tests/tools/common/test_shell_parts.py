import pytest

from tools.common.shell_parts import parts_of


def test_pipes_and_lists_are_split_and_their_words_unquoted():
    parts = parts_of("""cd 'a b' && grep "é|;$" *.py {a,b} '*' HEAD@{1} 2>/dev/null |\n wc -l 2>&1 || true; pwd\nls;""")
    assert [part.words[0] for part in parts] == ["cd", "grep", "wc", "true", "pwd", "ls"]
    assert parts[0].words[1] == "a b" and parts[1].words[1] == "é|;$" and len(parts[1].patterns) == 2
    assert [part.text for part in parts if part.reads_a_pipe] == ["wc -l"]


@pytest.mark.parametrize(
    "command",
    [
        *("a $(b)", "a `b`", 'a "$(b)"', "a $B", "a <(b)", "a $'b'", "A=1 b", "export A=1; b", "(a)", "{ a; }"),
        *("a > b", "a >> b", "a < b", "a 2> b", "a 2>/dev/null b", "a 2>/dev/nullx", "a &> b", "a <<E\nb\nE", "> b a"),
        *("a & b", "a &", "a |& b", "! a", "time a", "a() { b; }", "if a; then b; fi", "a # '\nb # '", "a &&", "a '"),
        *("a\r", "a \0 b", "", "a | " * 3000 + "a"),
    ],
    ids=lambda command: ascii(command[:20]),
)
def test_anything_else_has_no_parts(command):
    assert parts_of(command) is None


@pytest.mark.parametrize("command", ["ls\n\\rm x", "ls | ls | ls\nrm x 2>/dev/null", "ls\n\\\nrm x"])
def test_a_line_that_the_grammar_joins_to_the_one_before_is_not_taken_for_arguments(command):
    parts = parts_of(command)
    assert parts is None or parts[-1].words == ("rm", "x")
