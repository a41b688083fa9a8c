import pytest

from tests.support.secrets import VALUE, store_secret
from tools.files.edit import edit
from tools.files.write import write

LINES = "first line of the key\nsecond line of the key"


@pytest.fixture
async def env(context):
    await store_secret(context)
    await store_secret(context, "PEM", LINES)
    file = context.workspace / ".env"
    file.write_bytes(f"KEY={VALUE}\nFRUIT=plum\nPEM={LINES}\n".replace("\n", "\r\n").encode())
    return file


def change(context, old, new, **more):
    return context.run(edit, path=".env", edits=[{"oldText": old, "newText": new, **more}])


async def test_writing_back_what_was_read_keeps_the_values(context, env):
    before = env.read_bytes()
    await context.run(write, path=".env", content="KEY=[secret:KEY]\nFRUIT=plum\nPEM=[secret:PEM]\nNEW=1\n")
    assert env.read_bytes() == before + b"NEW=1\r\n"


async def test_an_edit_moves_a_secret_and_never_changes_a_part_of_it(context, env):
    await change(context, "KEY=[secret:KEY]", 'KEY="[secret:KEY]"')
    await change(context, "plum", "pear", replaceAll=True)
    await change(context, "KEY", "TOKEN", replaceAll=True)
    assert env.read_text() == f'TOKEN="{VALUE}"\nFRUIT=pear\nPEM={LINES}\n'
    missed = await change(context, 'TOKEN="greengage', "x")
    assert missed.is_error and "4711" not in missed.text and missed.text.replace("\n", "").isprintable()


async def test_a_placeholder_that_cannot_be_restored_is_never_written(context, env):
    before = env.read_bytes()
    assert "use bash" in (await context.run(write, path="copy", content="KEY=[secret:KEY]")).text
    assert (await change(context, "[secret:KEY]", "[secret:TOKEN]")).is_error
    for name in ("KEY", "PEM"):
        await context.secrets.remove(name)
    assert "read the file again" in (await context.run(write, path=".env", content="KEY=[secret:KEY]")).text
    assert env.read_bytes() == before and not (context.workspace / "copy").exists()


async def test_a_text_about_placeholders_stays_as_it_is(context, env):
    await context.run(write, path="notes", content="Write [secret:NAME].")
    await context.run(write, path="notes", content="Just write [secret:NAME].")
    assert (context.workspace / "notes").read_text() == "Just write [secret:NAME]."
