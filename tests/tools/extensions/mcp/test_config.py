import json
import os

import pytest

from broker.mcp.logins import Logins
from broker.secrets.vault import Vault
from tools.common.json_file import JsonFile
from tools.common.secret_values import SecretResolver
from tools.extensions.mcp import config
from tools.extensions.mcp.config import InactiveEntry
from tools.extensions.mcp.credentials import ServerId
from tools.extensions.mcp.target import McpTarget, Program
from tools.shell.child_process import ChildBrokenError

ENTRY = {"command": "npx", "args": ["-y", "tides", "--port", "80"], "env": {"PLACE": "Café // no comment"}}
CLEAN = json.dumps({"mcpServers": {"tides": ENTRY}}, indent=2, ensure_ascii=False)


def saved(content):
    return json.dumps(content).encode()


def shaped(**fields):
    return saved({"mcpServers": {"tides": ENTRY | fields}})


@pytest.fixture
def read(tmp_path):
    def read(data):
        file = JsonFile(tmp_path / "mcp.json", config.parse, {})
        file.path.write_bytes(data)
        file.read()
        return file

    return read


@pytest.fixture
def resolve(tmp_path):
    others = tmp_path, SecretResolver(tmp_path), Logins(None, Vault(tmp_path))
    return lambda entry: McpTarget(ServerId("tides"), entry, *others).resolve({"PATH": os.environ["PATH"]})


def entry_of(fields):
    return config.parse({"mcpServers": {"tides": fields}})["tides"]


FORMS = {
    "clean": CLEAN.encode(),
    "notepad": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": CLEAN.encode("utf-16"),
    "comments": ("// mine\n" + CLEAN.replace('"npx",', '"npx", /* or bunx */').replace('"80"', '"80",')).encode(),
    "claude code": shaped(type="stdio"),
    "vs code": saved({"inputs": [], "servers": {"tides": ENTRY | {"type": "stdio"}}}),
    "vs code settings": saved({"editor.tabSize": 2, "mcp": {"servers": {"tides": ENTRY}}}),
    "pi": saved({"$schema": "mcp.schema.json", "mcpServers": {"tides": ENTRY | {"enabled": True, "timeout": 60}}}),
    "cline": shaped(disabled=False, autoApprove=[], transportType="stdio"),
    "opencode": saved(
        {"mcp": {"tides": {"type": "local", "command": ["npx", *ENTRY["args"]], "environment": ENTRY["env"]}}}
    ),
    "no wrapper": saved({"tides": ENTRY}),
    "a whole command line": shaped(command="npx -y 'tides' --port 80", args=None),
    "a number": shaped(args=["-y", "tides", "--port", 80], url="", cwd=None),
}


@pytest.mark.parametrize("form", FORMS)
async def test_every_usual_form_means_the_same(read, resolve, tmp_path, form):
    file = read(FORMS[form])
    assert file.problem is None and list(file.content) == ["tides"]
    environment = {"PATH": os.environ["PATH"], **ENTRY["env"]}
    assert await resolve(file.content["tides"]) == Program(["npx", *ENTRY["args"]], tmp_path, environment)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"mcpServers": []}', "mcpServers should be an object"),
        (b'{"mcpservers": {"tides": {"command": "x"}}}', 'the shape {"mcpServers"'),
        (b'{"command": "x"}', 'the shape {"mcpServers"'),
        ("{“mcpServers”: {}}".encode(), "line 1, column 2"),
        (b'"mcpServers": {}', "braces should enclose the whole file"),
        (b'{"mcpServers": {"tides": {"command": "x"}, "tides": {"command": "y"}}}', '"tides" twice'),
        (CLEAN.encode("latin-1"), "save it as UTF-8"),
        (saved({"mcpServers": dict.fromkeys(range(51), ENTRY)}), "more than 50 servers"),
    ],
)
def test_a_fault_of_the_file_is_named(read, data, cause):
    assert cause in read(data).problem


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("secret", "should be an object"),
        ({}, "either a command or a url"),
        ({"command": "x", "url": "http://secret"}, "either a command or a url"),
        ({"command": "x", "args": "--key secret"}, "args should be a valid list"),
        ({"command": "x", "env": ["KEY=secret"]}, "env should be an object"),
        ({"command": "x 'secret"}, "quotation mark"),
        ({"command": "KEY=secret x"}, "Move that into env"),
        ({"command": "files ."}, "Moorage's home"),
        ({"command": "files", "args": ["--root=./"]}, "Moorage's home"),
        ({"command": "x", "type": "http"}, "needs a url"),
        ({"command": "x", "timeout": -1}, "timeout should be greater than 0"),
        ({"url": "http://secret/sse", "type": "sse"}, "streamable HTTP address"),
    ],
)
def test_a_fault_of_an_entry_is_named_without_its_values(fields, cause):
    problem = entry_of(fields).problem
    assert cause in problem and "secret" not in problem


@pytest.mark.parametrize("fields", [{"disabled": True}, {"enabled": False}, {"command": "x", "disabled": "true"}])
def test_an_entry_can_be_switched_off(fields):
    assert entry_of(fields) == InactiveEntry(None)


def test_other_clients_fields_narrow_but_never_grant():
    fields = {"tools": ["get_*"], "disabledTools": ["get_key"], "alwaysAllow": ["get_tide"], "timeout": 90_000}
    entry = entry_of({"command": "x", **fields})
    assert [entry.includes(name) for name in ("get_tide", "get_key", "set_tide")] == [True, False, False]
    assert (
        not entry.is_read_only("get_tide") and entry.ignored_fields == ["alwaysAllow"] and entry.timeout_seconds == 90
    )
    assert entry_of({"command": "x", "readOnly": True}).is_read_only("any")


@pytest.mark.parametrize(
    "typed",
    [
        "Bearer ${TIDE_KEY}",
        "Bearer ${env:TIDE_KEY}",
        "Bearer {env:TIDE_KEY}",
        "Bearer $TIDE_KEY",
        "Bearer ${NO_SUCH_VARIABLE:-k3y}",
        "!echo Bearer k3y",
        " Bearer k3y\n",
    ],
)
async def test_a_value_can_come_from_a_variable_or_a_command(resolve, monkeypatch, typed):
    monkeypatch.setenv("TIDE_KEY", "k3y")
    entry = entry_of({"type": "streamable-http", "url": "http://127.0.0.1/${TIDE_KEY}", "headers": {"A": typed}})
    endpoint = await resolve(entry)
    assert (endpoint.url, endpoint.headers) == ("http://127.0.0.1/k3y", {"A": "Bearer k3y"})


async def test_paths_start_at_home_and_other_text_stays_as_typed(resolve, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", "/users/me")
    env = {"A": "pa$$word$no_such", "B": "$!loud", "C": True}
    args = ["${userHome}${/}x${pathSeparator}y", "echo $HOME"]
    fields = {"command": "~/my tools/run", "args": args, "cwd": "data", "env": env}
    program = await resolve(entry_of(fields))
    assert program.command == ["/users/me/my tools/run", "/users/me/x/y", "echo $HOME"]
    assert program.folder == tmp_path / "data"
    assert [program.environment[name] for name in env] == ["pa$$word$no_such", "!loud", "true"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"command": "x", "args": ["${workspaceFolder}"]}, "write the folder"),
        ({"command": "x", "env": {"KEY": "${input:api-key}"}}, "in place of ${input:api-key}"),
        ({"command": "x", "env": {"KEY": "!false secret"}}, "env.KEY comes from a command that failed"),
        ({"url": "127.0.0.1/secret"}, "starts with http://"),
        ({"url": "http://127.0.0.1", "headers": {"Key": "secret…"}}, "headers.Key has a line break or a character"),
        ({"url": "http://127.0.0.1", "headers": {"Key: secret": ""}}, "headers has a name with"),
    ],
)
async def test_what_cannot_be_filled_in_is_named(resolve, fields, cause):
    with pytest.raises(ChildBrokenError) as raised:
        await resolve(entry_of(fields))
    assert cause in str(raised.value) and "secret" not in str(raised.value)
