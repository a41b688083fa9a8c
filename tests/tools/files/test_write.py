import os
import resource

import pytest

from tools.files.write import write


async def test_a_new_file_gets_its_folders_and_the_usual_mode(context, put):
    result = await context.run(write, path="a/b/c.txt", content="é\r\n\n")
    file = context.workspace / "a/b/c.txt"
    assert file.read_bytes() == "é\r\n\n".encode() and file.stat().st_mode == put("usual").stat().st_mode
    diff = "--- /dev/null\n+++ a/b/c.txt\n@@ -0,0 +1,2 @@\n+é\n+\n"
    assert result.details == {"diff": diff, "added": 2, "removed": 0, "created": True}


async def test_replacing_keeps_the_link_the_mode_and_the_owner(context, put):
    file, link = put("real", "old\n"), context.workspace / "link"
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    file.chmod(0o700)
    link.symlink_to("real")
    with file.open() as reader:
        result = await context.run(write, path="link", content="new\n")
        assert reader.read() == "old\n"
    assert link.is_symlink() and file.read_text() == "new\n" and "-old\n+new\n" in result.details["diff"]
    assert (file.stat().st_mode & 0o777, file.stat().st_uid, file.stat().st_gid) == (0o700, *owner)


async def test_the_model_hears_of_a_convention_that_it_dropped(context, put):
    put("f", b"\xef\xbb\xbfa\r\n")
    text = (await context.run(write, path="f", content="b\n")).text
    assert "CRLF" in text and "byte order mark" in text


@pytest.mark.parametrize(
    ("path", "words"),
    [("locked", "read-only"), ("fifo", "FIFO"), (".", "folder"), ("new/", "folder"), ("locked/x", "Not a directory")],
)
async def test_what_cannot_be_written_is_refused(context, put, path, words):
    put("locked", "a").chmod(0o444)
    os.mkfifo(context.workspace / "fifo")
    result = await context.run(write, path=path, content="b")
    assert result.is_error and words in result.text
    assert (context.workspace / "locked").read_text() == "a" and len(os.listdir(context.workspace)) == 2


async def test_a_write_that_fails_halfway_loses_nothing(context, put):
    file = put("f", "kept")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        result = await context.run(write, path="f", content="x" * 2_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.is_error and "too large" in result.text
    assert file.read_text() == "kept" and os.listdir(context.workspace) == ["f"]
