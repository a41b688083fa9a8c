"""Where a machine usually keeps what a sandboxed agent must not read, or must not change."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from tools.common.user_folders import in_home

PERSONAL_SECRETS = """
    .ssh .gnupg .netrc .pgpass .pg_service.conf .postgresql .my.cnf .git-credentials .password-store .vault-token
    .aws .azure .kube .docker .oci .terraform.d .npmrc .pypirc .gem/credentials .cargo/credentials.toml
    .config/gcloud .config/gh .config/glab-cli .config/git/credentials .config/op .config/rclone .config/sops
    .pi/agent .claude.json .claude/.credentials.json .codex/auth.json .gemini .cache/huggingface/token
    .mozilla .thunderbird .config/chromium .config/google-chrome .config/BraveSoftware .config/microsoft-edge
    .pki .local/share/keyrings .local/share/kwalletd .var/app snap .Xauthority
    .bash_history .zsh_history .local/share/fish .config/systemd .config/moorage .local/share/moorage
"""
# The system's log may have a sign-in link of a server that runs as a service.
SYSTEM_SECRETS = """
    /run /var/tmp /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private
    /var/log/journal /var/log/syslog /var/log/syslog.1 /var/log/user.log /var/log/messages
"""
MOVED_BY = {".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"}
OF_OTHER_AGENTS = (".claude/.credentials.json", ".claude/.claude.json", ".codex/auth.json")
NAMED_BY = ("PGPASSFILE", "PGSERVICEFILE", "GNUPGHOME", "KUBECONFIG", "NETRC", "AWS_SHARED_CREDENTIALS_FILE")
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")
PI_KEY_FILES = ("auth.json", "models.json", "mcp.json", "mcp-auth.json")
PI_FILES = (*PI_KEY_FILES, "settings.json")
PACKAGES = ("server", "web", "broker", "tools", "migrations")
OWN_FOLDER = Path("/proc/self/cwd")
NAME_SERVERS = Path("/etc/resolv.conf")  # It is often a link into /run.
BOUND_SOCKET = re.compile(rb"^(?:\S+ +){7}(/.*)$", re.MULTILINE)


def secrets() -> list[Path]:
    """Returns the paths that usually hold keys, passwords and sign-in links."""
    personal = [Path.home() / name for name in PERSONAL_SECRETS.split()]
    personal += [path for name in OF_OTHER_AGENTS if (path := in_home(Path.home(), name)) not in personal]
    named = [Path(path) for variable in NAMED_BY for path in _listed(variable) if os.path.isabs(path)]
    for usual, variable in MOVED_BY.items():
        if os.path.isabs(moved := os.environ.get(variable, "")):
            named += [Path(moved, name.removeprefix(usual)) for name in PERSONAL_SECRETS.split() if usual in name]
    # A server whose output goes to a file has printed its sign-in link there.
    logs = [Path(os.path.realpath(path)) for path in ("/dev/stdout", "/dev/stderr") if os.path.isfile(path)]
    return [*personal, *map(Path, SYSTEM_SECRETS.split()), *named, *logs]


def run_outside(workspace: Path) -> list[Path]:
    """Returns what is later run with no sandbox: Moorage itself, and the settings of the person's own programs."""
    code = [Path(sys.prefix), Path(sys.base_prefix), *(Path(__file__).parents[2] / name for name in PACKAGES)]
    dotfiles = [path for path in Path.home().glob(".*") if not path.is_symlink()] if holds_home(workspace) else []
    return [Path(os.path.realpath(path)) for path in (*code, *dotfiles)]


def searched(workspace: Path) -> set[tuple[str, Path]]:
    """Returns the folders in which the server looks for git and other programs, and those for their libraries.

    Each comes with the variable that names it. An entry that is empty or relative starts where the program does.
    """
    starts = (workspace, OWN_FOLDER)
    return {(variable, start / entry) for variable in SEARCH_PATHS for entry in _listed(variable) for start in starts}


def imported_from() -> list[Path]:
    """Returns where PYTHONPATH has the server look first for each module that it has yet to load."""
    return [Path(os.path.realpath(OWN_FOLDER / entry)) for entry in _listed("PYTHONPATH") if not sys.flags.isolated]


def holds_home(workspace: Path) -> bool:
    """Says whether the person's home folder lies in the workspace."""
    return Path(os.path.realpath(Path.home())).is_relative_to(workspace)


def sockets() -> set[Path]:
    """Returns the Unix sockets that are in use. A read-only disk does not keep a program from connecting to one."""
    found = set()
    for name in set(BOUND_SOCKET.findall(Path("/proc/net/unix").read_bytes())):
        with suppress(OSError):
            if (path := Path(os.path.realpath(os.fsdecode(name)))).is_socket():
                found.add(path)
    return found


def _listed(variable: str) -> list[str]:
    return value.split(os.pathsep) if (value := os.environ.get(variable)) else []
