"""Tells the agent the names of the secrets, and lists them in a session's set-up."""

from broker.protocol.setup import PromptText, SetupItem
from broker.secrets.named import NamedSecrets
from broker.state.session import State

FOR_COMMANDS = 'For commands, as "$NAME" once you list them in `secrets` of bash: '
FOR_HOSTS = (
    "Only for their hosts, written as [secret:NAME] in `headers` of web, or as the whole text of a browser field: "
)


async def for_prompt(secrets: NamedSecrets, state: State) -> list[PromptText]:
    if state.lacks("secrets") or not (usable := [info for info in secrets.all() if info.is_readable]):
        return []
    lines = ["# Secrets", "You never see their values: [secret:NAME] stands for one. Do not try to reveal them."]
    if free := [info.name for info in usable if not info.hosts]:
        lines.append(FOR_COMMANDS + ", ".join(free))
    if bound := [f"{info.name} ({', '.join(info.hosts)})" for info in usable if info.hosts]:
        lines.append(FOR_HOSTS + ", ".join(bound))
    return [PromptText("Secrets", "\n".join(lines))]


async def for_list(secrets: NamedSecrets, state: State) -> list[SetupItem]:
    if state.lacks("secrets"):
        return [SetupItem(kind="secret", name="Secrets", is_used=False, note="Its webhook does not allow them.")]
    unreadable = "It was sealed with another secrets.key. Enter it again in Settings."
    return [
        SetupItem(kind="secret", name=info.name, is_used=info.is_readable, note="" if info.is_readable else unreadable)
        for info in secrets.all()
    ]
