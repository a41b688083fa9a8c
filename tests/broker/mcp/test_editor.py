"""Changes from the page keep what the person wrote in mcp.json, and put no key into it."""

import asyncio
import json

import pytest

from broker.errors import RequestError
from broker.mcp.editor import McpEditor
from broker.mcp.forms import NewServer, ServerChange
from broker.mcp.logins import Logins
from broker.secrets.vault import Vault
from tools.common import json_edit, json_file
from tools.extensions.mcp import config
from tools.extensions.mcp.credentials import ServerId
from tools.extensions.mcp.target import McpTarget
from tools.shell.child_process import ChildBrokenError

KEY = "k3y-$HOME-0123456789abcdef"
BY_HAND = """{
\t// Café, as the "team" has it {
\t"servers": {
\t\t"time": {"command": "uvx", "args": ["mcp-server-time"]} // why not
\t},
}
""".replace("\n", "\r\n")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mcp.json"


@pytest.fixture
def editor(path):
    return McpEditor(path, Vault(path.parent))


def servers(path):
    return config.parse(json_file.parse(path.read_bytes()))


async def resolved(path, name):
    keys = Logins(None, Vault(path.parent))
    return await McpTarget(ServerId(name), servers(path)[name], path.parent, None, keys).resolve({})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
async def test_adding_switching_and_removing_leave_the_file_as_it_was(editor, path, encoding):
    real = path.with_name("dotfiles.json")
    real.write_bytes(BY_HAND.encode(encoding))
    path.symlink_to(real)
    await editor.add(NewServer(name="sea", target="https://sea.example/mcp"))
    await editor.change("time", ServerChange(enabled=False))
    assert servers(path)["sea"].url and servers(path)["time"] == config.InactiveEntry(None)
    assert '// why not\r\n\t\t"sea": {\r\n\t\t\t"url"' in real.read_bytes().decode(encoding)
    await editor.change("time", ServerChange(enabled=True))
    await editor.remove("sea")
    assert path.is_symlink() and real.read_bytes() == BY_HAND.encode(encoding)


async def test_changes_at_once_and_one_by_hand_meanwhile_all_hold(editor, path, monkeypatch):
    put = json_edit.put

    def while_the_person_saves(*arguments):
        monkeypatch.setattr(json_edit, "put", put)
        path.write_text(BY_HAND)
        return put(*arguments)

    monkeypatch.setattr(json_edit, "put", while_the_person_saves)
    await asyncio.gather(*(editor.add(NewServer(name=name, target="true")) for name in "ab"))
    assert list(servers(path)) == ["time", "a", "b"]


async def test_keys_are_sealed_wherever_they_are_typed(editor, path):
    url, headers = f"https://sea.example/mcp?key={KEY}", {"X-Key": KEY, "X-Home": "${HOME}"}
    await editor.add(NewServer(name="sea", target=url, headers=headers, client_id="own", client_secret=KEY))
    words = ["serve", "--api-key", KEY, f"--token={KEY}", f"postgres://me:{KEY}@db/x", "/srv"]
    await editor.add(NewServer(name="db", target=" ".join(words), env={"A": f"!{KEY}"}))
    assert "0123456789" not in path.read_text() and all(each in path.read_text() for each in ("${HOME}", "/srv"))
    sea, db = await resolved(path, "sea"), await resolved(path, "db")
    assert (sea.url, sea.headers["X-Key"], sea.oauth.client_secret) == (url, KEY, KEY)
    assert (db.command, db.environment) == (words, {"A": f"!{KEY}"})

    await editor.change("sea", ServerChange(target="https://sea.example/v2", headers={"X-Home": None}))
    assert (await resolved(path, "sea")).headers == {"X-Key": KEY}
    with pytest.raises(RequestError, match="needs their values again"):
        await editor.change("sea", ServerChange(target="https://other.example/mcp"))
    path.write_text(path.read_text().replace("sea.example", "other.example"))
    with pytest.raises(ChildBrokenError, match="cannot be read"):
        await resolved(path, "sea")


@pytest.mark.parametrize(
    ("text", "fields", "reason"),
    [
        ('{"mcpServers": {', {}, "Mend .* not valid JSON"),
        (BY_HAND, {"name": "time"}, "already"),
        (BY_HAND, {"target": "ftp://sea.example"}, "Give an address"),
        (BY_HAND, {"target": "serve ."}, "has . in args"),
        (BY_HAND, {"headers": {"A": "b"}}, "for an address"),
        (json.dumps({"mcp": {f"s{n}": {"command": "true"} for n in range(50)}}), {}, "more than 50"),
    ],
    ids=range(6),
)
async def test_a_refused_change_writes_nothing(editor, path, text, fields, reason):
    path.write_bytes(text.encode())
    with pytest.raises(RequestError, match=reason):
        await editor.add(NewServer(**{"name": "sea", "target": "true"} | fields))
    assert path.read_bytes() == text.encode()
