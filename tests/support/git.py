"""Real repositories for tests."""

import subprocess

import pytest


def git(folder, *arguments):
    who = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


def commit(folder, message="A change", **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message, "--allow-empty")


def repository(folder, **files):
    """Makes the folder a repository on `main`, with one commit of these files."""
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-qb", "main")
    commit(folder, "Start", **files)
    return folder


def plant_programs(folder, mark):
    """Gives a repository hooks and settings that all append to the file `mark`."""
    program = folder / ".git" / "program"
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {mark}\n')
    program.chmod(0o755)
    (folder / ".git" / "hooks").mkdir(exist_ok=True)
    hooks = "pre-commit post-commit post-checkout post-merge pre-push reference-transaction post-index-change"
    for hook in hooks.split():
        (folder / ".git" / "hooks" / hook).symlink_to(program)
    (folder / ".git" / "info").mkdir(exist_ok=True)
    (folder / ".git" / "info" / "attributes").write_text("* filter=own merge=own diff=own\n")
    keys = "filter.own.clean filter.own.smudge merge.own.driver diff.own.textconv core.fsmonitor core.sshCommand"
    for key in [*keys.split(), "credential.helper", "gpg.program", "remote.origin.receivepack"]:
        git(folder, "config", key, str(program))


@pytest.fixture(autouse=True)
def global_config(tmp_path, monkeypatch):
    """The person's own settings, which are empty at first."""
    (file := tmp_path / "gitconfig").touch()
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(file))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("EMAIL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"):
        monkeypatch.delenv(name, raising=False)
    return file
