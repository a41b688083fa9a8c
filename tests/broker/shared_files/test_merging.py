import pytest

from broker.shared_files.merging import merge_text


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        (b"A\nb\nc\n", b"a\nb\nc\nd", b"A\nb\nc\nd"),
        (b"A\nb\nc\n", b"A\nb\n", b"A\nb\n"),
        (b"A\nb\nc\n", b"X\nb\nc\n", None),
        (b"a\nb\nc\nd\n", b"a\nb\nc\ne\n", None),
        (b"\0\nb\nc\n", b"a\nb\nC\n", None),
    ],
)
def test_only_changes_to_different_lines_of_a_text_are_merged(ours, theirs, merged):
    assert merge_text(b"a\nb\nc\n", ours, theirs) == merge_text(b"a\nb\nc\n", theirs, ours) == merged
