import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from web.links import SessionLinks
from web.text import markdown
from web.text.highlight import highlight

LINKS = SessionLinks("/base", "abc", "/work/app")
FILES = "/base/api/sessions/abc/files/"


def render(text):
    return str(markdown.render(text, LINKS))


def text_of(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup))


@pytest.mark.parametrize(
    "typed", ["List<int>", "$5 or $10", '<b hx-get="/x">a</b>', "<!-- note -->", '"quoted" -- (c) ...', "~5 to ~10"]
)
def test_text_is_shown_as_typed(typed):
    assert render(typed) == f"<p>{html.escape(typed, quote=False).replace(chr(34), '&quot;')}</p>"


@pytest.mark.parametrize(
    "address",
    ["javascript:alert(1)", "JaVaScRiPt:x", "data:text/html,x", "data:image/png;base64,AA", "app:run", "#top"],
)
def test_an_address_that_is_neither_the_web_nor_a_file_is_no_link_and_no_picture(address):
    assert not re.search("<a|<img", render(f"[a]({address}) ![b]({address}) <{address}>"))


@pytest.mark.parametrize(
    "address", ["https://x.example/?secret", "HTTP://x.example/a", "//x.example/a", "mailto:a@b.c"]
)
def test_a_remote_picture_is_a_link(address):
    shown = render(f"![x]({address})")
    assert "<img" not in shown
    assert f'href="{address}"' in shown and 'rel="noopener noreferrer"' in shown


def test_a_picture_of_the_workspace_is_shown():
    assert f'<img src="{FILES}out/a%20b.png" alt="plot"' in render("![plot](<out/a b.png>)")


def test_links_never_nest():
    assert render("[![badge](https://a.example/b.svg) `calc.py`](https://c.example)").count("<a ") == 1


@pytest.mark.parametrize(
    ("written", "path"),
    [
        ("`calc.py`", "calc.py"),
        ("`./src/a.zig:12:3`", "src/a.zig"),
        ("`/work/app/src/a.py`", "src/a.py"),
        ("See <b> src/a.json.", "src/a.json"),
        ("(/work/app/src/a.py:12)", "src/a.py"),
        ("[a](calc.py:12)", "calc.py"),
        ("[a](docs/a.md#usage)", "docs/a.md"),
        ("[a](../../../sign-out)", "/sign-out"),
        ("[a](%2e%2e/other.txt)", "/work/other.txt"),
    ],
)
def test_a_path_links_to_its_file_and_to_no_other_route(written, path):
    assert f'href="{FILES}{path}" target="_blank" data-path="{path}"' in render(written)


def test_a_line_number_goes_with_the_link():
    assert 'data-line="12"' in render("[a](calc.py#L12-L20)")


@pytest.mark.parametrize("code", ["os.path", "a/b", "1.5", "console.log", "rm a.py", "https://a.example/b.py", "*.py"])
def test_other_inline_code_is_no_link(code):
    assert "<a" not in render(f"`{code}`")


@pytest.mark.parametrize("text", ["Node.js", "and/or", "1/2.5", "a/b.pyc", "a/b.py.bak", "ftp://a/b.py", "<a/b.py>"])
def test_other_words_with_a_slash_or_a_dot_are_shown_as_typed(text):
    assert "<a" not in render(text) and text_of(render(text)).strip() == text


def test_a_table_is_aligned_and_code_is_coloured_without_style_attributes():
    shown = render("|a|b|\n|:-:|-:|\n|1|2|\n\n```py\nif x: pass\n```")
    assert 'class="to-center"' in shown and 'class="to-right"' in shown and 'class="t-keyword"' in shown
    assert "style=" not in shown


@pytest.mark.parametrize(("piece", "length"), [("[", 2**20), ("![", 32_000), ("|a|\n|-|\n", 300_000)])
def test_a_text_that_would_take_long_is_shown_whole_and_plain(piece, length):
    text = "**<b>** " + piece * (length // len(piece))
    shown = render(text)
    assert text in text_of(shown) and "<b>" not in shown and "<strong>" not in shown


def test_a_long_ordinary_text_is_formatted():
    section = (
        f"## Title\n\n{'Plain words, and more of them. ' * 25}\n\n- **One** [link](https://a.example)\n- `two`\n\n"
    )
    assert render(section * 350).count("<strong>") == 350


def test_tasks_are_labelled_boxes():
    assert re.findall(r"<input[^>]*disabled (.*?)>", render("- [x] a\n- [ ] b\n- c")) == [
        'checked aria-label="Done"',
        'aria-label="To do"',
    ]


def test_a_growing_fence_is_coloured_only_once_it_is_closed():
    assert "t-keyword" not in markdown.blocks("```py\nif x:\n", LINKS, is_growing=True)[0].html
    assert "t-keyword" in markdown.blocks("```py\nif x:\n```", LINKS, is_growing=True)[0].html


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("ab<>&'\"#/*\\\r\n\t {$`\ufeff"), st.sampled_from(["py", "bash", "console", "json", "html", "md", "?"]))
def test_highlighting_changes_no_character_and_spans_no_line(code, language):
    lines = highlight(code, language).split("\n")
    assert [text_of(line) for line in lines] == code.split("\n")
    assert all(line.count("<span") == line.count("</span>") for line in lines)


def test_a_localhost_link_leads_to_its_preview():
    shown = markdown.render("[a](http://127.0.0.1:81?x) `http://localhost:82/b` [c](http://[::1]:83/c#d)", LINKS)
    assert re.findall('href="(.*?)"', shown) == [f"/base/s/abc/ports/{it}" for it in ("81/?x", "82/b", "83/c#d")]
    for other in ("http://localhost:81/%2e%2e/x", "http://localhost:81@example.com", "http://localhost:99999"):
        assert LINKS.preview(other) is None


def test_one_line_keeps_only_emphasis_and_code():
    html = markdown.inline("**Red**: `<a>` <b> [log](https://example.com) ![plot](a.png)")
    assert html == "<strong>Red</strong>: <code>&lt;a&gt;</code> &lt;b&gt; log plot"
