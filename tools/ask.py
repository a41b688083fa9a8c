"""A question to the person."""

from typing import Annotated

from pydantic import Field

from tools.base.context import Person
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.common.masking import placeholder

NOBODY = "Nobody is there to answer. Decide what is safe to decide, and report what you assumed or left."
"""The answer that a run with no terminal gives."""
NOBODY_ALLOWS = (
    "Nobody is there to approve this. Do not work around it. Do what you can without it, and report the rest."
)
"""The reason with which a run refuses what no page could ask either. The model gets it as it is."""


@tool(Traits("read", reattaches=True, asks_person=True))
async def ask(
    context: Person,
    question: Annotated[str, Field(min_length=1, max_length=4000)],
    choices: Annotated[list[Annotated[str, Field(max_length=300)]], Field(max_length=12)] | None = None,
    secret: Annotated[str, Field(description="NAME, to ask for a key unseen")] = "",
) -> Result:
    """Ask the person, when only they can decide. They pick a choice or type freely."""
    if secret:
        if await context.ask_for_secret(secret, question):
            return Result(_how_to_use(secret), details={"answer": f"Stored {secret}"})
        return Result(
            f"The person did not give {secret}. Do not ask for it in the chat.", details={"answer": "Declined"}
        )
    answer = await context.ask(question, choices or ())
    return Result(answer if answer == NOBODY else f"The person answered: {answer}", details={"answer": answer})


def _how_to_use(name: str) -> str:
    return (
        f'The person has stored {name}. For a command, list it in `secrets` of bash, and write "${name}". If they '
        f"gave it hosts, write {placeholder(name)} in `headers` of web, or as a browser field's text."
    )
