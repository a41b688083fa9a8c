"""Writes extensions into a home."""

import json
import sys
import textwrap
from pathlib import Path

import psutil

REAL_SERVER = str(Path(__file__).with_name("mcp_server.py"))
SMALL_SERVER = str(Path(__file__).with_name("small_mcp_server.py"))
KEY = "key-of-the-test-server"
MATHS = '''
def triple(number: int) -> int:
    """Triples a number."""
    return 3 * number

TOOLS = [triple]
'''


def put_file(home, name, source):
    path = home / "extensions" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())


def put_servers(home, **servers):
    (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


def real_server(**fields):
    return {"command": sys.executable, "args": ["-I", REAL_SERVER], **fields}


def small_server(*tools, **fields):
    return {"command": sys.executable, "args": ["-I", "-S", SMALL_SERVER, *tools], **fields}


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
