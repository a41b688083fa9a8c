"""Records a release: `.venv/bin/python -m tests.release.record`. See docs/contributing/testing.md."""

import gzip
import json
import os
import shutil
import sys
import tarfile
import zlib
from contextlib import suppress
from pathlib import Path

from tests.release import kinds, postgres, story
from tests.release.releases import CHECKOUT, HERE, MADE_IN, VERSION, use_token, with_stored_provider_alone
from tests.release.surface import every_tool_on, surface_of
from tests.support.provider import Provider
from tests.support.server import DEVICE, Moorage
from tests.support.waiting import wait

ADDRESSES = (
    *("/api/sessions", "/api/sessions?archived=true", "/api/providers/lab/models"),
    *("/api/spending/caps", "/api/spending/backstop"),
    *("/api/skills/user/tidy", "/api/skills/user/spare", "/api/skills/versions?name=tidy"),
    *("/api/secrets", "/api/instructions"),
)
# The rest of these answers depends on the time or on the machine.
CHOICES = {
    "/api/providers/lab": ("name", "preset", "source", "api", "base_url", "key_origin"),
    "/api/settings": ("model", "thinking"),
    "/api/permissions": ("mode", "sandbox", "rules"),
    "/api/browser": ("raw_keyboard",),
}


def main():
    if (HERE / VERSION).exists() and sys.argv[1:] != ["--replace"]:
        sys.exit(f"{VERSION} is recorded. Raise the version in pyproject.toml, or give --replace if it is not out yet.")
    root = Path(MADE_IN)
    root.mkdir(0o700)
    try:
        (made := root / VERSION).mkdir()
        with Provider() as provider, Moorage(root, provider) as app:
            record(app, made)
        assert not provider.refused, provider.refused
        require_nothing_of_this_machine(made)
        shutil.rmtree(HERE / VERSION, ignore_errors=True)
        shutil.copytree(made, HERE / VERSION, copy_function=shutil.copyfile)
    finally:
        shutil.rmtree(root)
    print(f"Recorded tests/release/{VERSION}.")


def start(app):
    app.env |= {"PATH": os.defpath, "TZ": "UTC"}
    every_tool_on(with_stored_provider_alone(app)).start()
    use_token(app, app.command("token", "--plain").stdout.strip())
    return app


def record(app, folder):
    start(app)
    write(folder / "surface.json", surface_of(app))

    phone = app.device(**{"User-Agent": "Mozilla/5.0 (Linux; Android 14) Chrome/126.0 Mobile Safari/537.36"})
    sessions = story.play(app)
    wait(lambda: app.get("/api/sessions", q="kettle")["sessions"][1:])  # An import is indexed in the background.
    per_session = [f"{session.path}/{part}" for session in sessions.values() for part in ("jobs", "changes")]
    per_session.remove(f"{sessions['branched'].path}/changes")  # It needs the repository, which is not recorded.
    answers = {address: app.get(address) for address in (*ADDRESSES, *per_session)}
    answers |= {address: {key: app.get(address)[key] for key in keys} for address, keys in CHOICES.items()}
    facts = {
        "secrets": {"token": app.token, "device": phone.headers[DEVICE]},
        "sessions": {part: session.id for part, session in sessions.items()},
        "workspace": {path.name: path.read_text() for path in sorted(app.workspace.iterdir()) if path.is_file()},
        "answers": answers,
        "days": {day["day"]: day for day in app.get("/api/spending")["days"] if day["cost"]},
        "events": {f"{part} {it['seq']}": it for part, session in sessions.items() for it in session.events()},
    }
    write(folder / "facts.json", facts)
    (folder / "export.jsonl").write_bytes(app.http.get(f"{sessions['worked'].path}/export?format=jsonl").content)
    assert app.stop() == 0
    assert not (missing := kinds.missing_from(app.home)), f"These need a place in story.py: {missing}"
    postgres.dump(app.home, folder)

    backup = app.command("backup", str(app.root / "backup.tar.gz"))
    assert backup.returncode == 0, backup.stderr
    with tarfile.open(app.root / "backup.tar.gz") as source, tarfile.open(folder / "home.tar.gz", "w:gz") as target:
        for member in source:
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            target.addfile(member, source.extractfile(member) if member.isfile() else None)


def write(path, parts):
    """A line for each entry, so that a search or a diff shows whole ones."""

    def lines(entries):
        return ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())

    path.write_text("{" + ",\n".join(f'"{part}": {{\n{lines(it)}\n}}' for part, it in parts.items()) + "}\n")


def require_nothing_of_this_machine(folder):
    contents = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".gz"}
    contents[postgres.FILE] = gzip.decompress((folder / postgres.FILE).read_bytes())
    with tarfile.open(folder / "home.tar.gz") as archive:
        contents |= {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    own = {str(CHECKOUT), sys.prefix, sys.base_prefix + "/", f"{Path.home()}/"}
    for name, content in contents.items():
        with suppress(zlib.error):
            content = zlib.decompress(content)  # A checkpoint's object.
        assert not (found := [path for path in own if path.encode() in content]), f"{name} names {found}"


if __name__ == "__main__":
    main()
