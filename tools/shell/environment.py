"""The environment that the agent's commands get."""

import os
from collections.abc import Collection

from tools.shell.hints import GIT_EDITOR

SETTING_PREFIXES = ("MOORAGE_", "PI_WEBUI_", "STEEL_")
# Moorage reads these too, and a development server that inherited them would try to take its port.
SETTING_NAMES = ("HOST", "PORT")
# Local servers take placeholders such as `none` or `lm-studio` for keys, and other values hold those by chance.
SHORTEST_SOUGHT_SECRET = 8
# A hidden variable may also hold a header's ordinary value, such as a region. Real keys are longer.
SHORTEST_KEY = 16
ESSENTIAL_NAMES = ("PATH", "HOME")

UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GH_PAGER": "cat",
    "MANPAGER": "cat",
    "SYSTEMD_PAGER": "cat",
    "AWS_PAGER": "",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": GIT_EDITOR,
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
}


def command_environment(
    hidden_names: Collection[str], secrets: Collection[str], *, is_serving: bool = True
) -> dict[str, str]:
    """Returns the server's variables without its settings and secrets, plus those that keep programs from prompting."""
    values = (os.environ.get(name, "").strip() for name in hidden_names)
    secrets = [*secrets, *(value for value in values if len(value) >= SHORTEST_KEY)]

    def is_hidden(name: str, value: str) -> bool:
        if name.upper().startswith(SETTING_PREFIXES) or (is_serving and name in SETTING_NAMES) or name in hidden_names:
            return True
        return name not in ESSENTIAL_NAMES and any(_holds(value, secret) for secret in secrets if secret)

    return {name: value for name, value in os.environ.items() if not is_hidden(name, value)} | UNATTENDED


def _holds(value: str, secret: str) -> bool:
    return secret in value if len(secret) >= SHORTEST_SOUGHT_SECRET else secret == value
