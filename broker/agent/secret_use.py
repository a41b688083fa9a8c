"""Decides what a session's calls and commands may do with secrets, and words what the agent and the person are told."""

import json
from collections.abc import Sequence

from broker.errors import RequestError
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.secrets.named import NamedSecrets, name_problem
from broker.state.session import State
from tools.base.tool import Arguments, Tool
from tools.errors import ToolError


def not_allowed(secrets: NamedSecrets, state: State, tool: Tool, arguments: Arguments) -> list[str]:
    """Returns the secrets of a call that the person has yet to allow. Raises ToolError if the call may not run."""
    traits = tool.traits_of(arguments)
    # Such a call would pass a placeholder on as it is, perhaps into the file that holds the real value.
    if secrets.masker and traits.access == "write" and traits.changes_files == "any" and not traits.only_takes_steps:
        for name in secrets.masker.names_in(json.dumps(arguments, default=str)):
            raise ToolError(
                f"Not run: the placeholder of {name} would arrive as it is, not as the value. "
                f'Call bash with secrets=["{name}"], and write "${name}".'
            )
    return secrets.not_allowed(traits.secrets, state.project_folder)


def with_consent(question: e.Question, names: Sequence[str], project: str) -> e.Question:
    """Makes an approval ask for secrets too. Its id stays, so that the one answer covers the call as well."""
    assert question.approval
    title, _, body = question.text.partition("\n")
    text = f"{title} with the secret{'s' * (len(names) > 1)} {', '.join(names)}\n{body}"
    note = f"If you allow this, later commands in {project} may use {'them' if names[1:] else 'it'} too."
    changes = {"secrets": tuple(names), "notes": (*question.approval.notes, note), "rule": None, "takes_rule": False}
    return question.model_copy(update={"text": text, "approval": question.approval.model_copy(update=changes)})


async def store_consent(secrets: NamedSecrets, state: State, answer: c.AnswerCommand) -> None:
    """Stores what an answer allows, before the answer is committed."""
    asked = open_question(state, answer.question)
    if asked and asked.approval and asked.approval.secrets and answer.value == "allow":
        await secrets.allow(asked.approval.secrets, state.project_folder)


def open_question(state: State, id: str) -> e.Question | None:
    return next((asked for asked in state.turn.questions if asked.question == id), None) if state.turn else None


def request_for(secrets: NamedSecrets, name: str) -> e.SecretRequest:
    """Describes the secret that the agent asks for. Raises ToolError for a name that none can have."""
    if problem := name_problem(name):
        raise ToolError(f"That is no name for a secret. {problem}")
    stored = secrets.find(name)
    return e.SecretRequest(name=name, hosts=stored.hosts if stored else (), is_stored=stored is not None)


def check_own_command(secrets: NamedSecrets, command: str) -> None:
    """Checks the person's `!command`. It is logged masked and runs unmasked, so it may hold no placeholder itself."""
    if secrets.masker.names_in(command):
        raise RequestError("invalid", "The command holds a secret's placeholder, which is not its value.")
    for info in map(secrets.find, secrets.masker.names_in(secrets.masker.mask(command))):
        if info and info.hosts:
            raise RequestError("invalid", f"The command holds {info.name}, which has hosts and goes to no command.")
