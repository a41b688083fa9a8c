"""A tool is a typed async function: its signature is the schema, its docstring the description."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tools.base.context import Preview
from tools.base.conversion import convert
from tools.base.result import Result
from tools.base.traits import Proposal, Traits
from tools.errors import ToolError

Arguments = Mapping[str, Any]
Function = Callable[..., Awaitable[Result]]
Proposer = Callable[[Preview, Arguments], Proposal]

COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
OBVIOUS_BOUNDS = (("minLength", 1), ("minItems", 1), ("minimum", 0), ("minimum", 1), ("exclusiveMinimum", 0))
MAX_COUNT = 500
"""A larger count stays out of the schema: llama.cpp drops its whole grammar for one in the thousands."""


@dataclass(frozen=True)
class Declaration:
    """Stands in for the signature and the docstring of a tool that runs elsewhere, and checks its arguments there."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Tool:
    function: Function
    traits: Traits | Callable[[Arguments], Traits]
    """A tool with several actions works out its traits from a call's arguments."""
    on_abort: Function | None = None
    """Ends what outlives a cancelled call. Cancelling alone must not, because a stopping server cancels too."""
    propose: Proposer | None = None
    """Describes a call for its approval, in a thread. Without it, the person sees the arguments."""
    declared: Declaration | None = None
    is_extension: bool = False
    mcp_server: str | None = None
    server_instructions: str = ""
    """What its MCP server says about the use of all its tools."""

    @property
    def name(self) -> str:
        return self.declared.name if self.declared else self.function.__name__

    @property
    def description(self) -> str:
        return self.declared.description if self.declared else " ".join((self.function.__doc__ or "").split())

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The schema that the model gets."""
        if self.is_extension:
            return self._schema
        return self._schema | {"properties": {name: _offered(it) for name, it in self._schema["properties"].items()}}

    @cached_property
    def _schema(self) -> dict[str, Any]:
        if self.declared:
            return self.declared.parameters
        return self._arguments.model_json_schema(schema_generator=CompactSchema)

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        _context, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)

    def traits_of(self, arguments: Arguments) -> Traits:
        traits = self.traits if isinstance(self.traits, Traits) else self.traits(arguments)
        if traits.uses_only_if and not traits.uses_only_if(arguments):
            traits = replace(traits, uses=None)
        names = arguments.get("secrets") if traits.runs_command else None
        return replace(traits, secrets=tuple(names)) if isinstance(names, list) else traits

    def convert(self, arguments: Arguments) -> dict[str, Any]:
        """Returns the arguments in the schema's types, as far as their meaning is clear."""
        return dict(convert(self._schema, dict(arguments)))

    def validate(self, arguments: Arguments) -> dict[str, Any]:
        """Returns the function's keyword arguments. Raises ToolError if they don't fit its signature."""
        arguments = self.convert(arguments)
        if self.declared:
            return arguments
        try:
            # Models often send null for an argument that they mean to leave out.
            given = self._arguments.model_validate({k: v for k, v in arguments.items() if v is not None})
            return vars(given)  # `dict()` would call an argument that is named `keys`.
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
            expected = ", ".join(self._arguments.model_fields)
            raise ToolError(f"Invalid arguments: {faults}. {self.name} takes: {expected}.") from None


def tool(
    traits: Traits | Callable[[Arguments], Traits],
    *,
    on_abort: Function | None = None,
    propose: Proposer | None = None,
) -> Callable[[Function], Tool]:
    """Makes a tool of `async def name(context, **arguments) -> Result`."""
    return lambda function: Tool(function, traits, on_abort, propose)


def _offered(argument: dict[str, Any]) -> dict[str, Any]:
    """Offers an object that has no properties as JSON text, since some providers refuse its schema.

    It leaves out the lower bounds that go without saying. Arguments are still checked against them.
    """
    argument = {key: value for key, value in argument.items() if (key, value) not in OBVIOUS_BOUNDS}
    if argument.get("type") != "object" or "properties" in argument:
        return argument
    return {"type": "string", "description": argument.get("description", "A JSON object")}


class CompactSchema(GenerateJsonSchema):
    """Generates a short schema without `$ref` and `anyOf`, which small model servers reject."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def generate(self, schema: core_schema.CoreSchema, mode: Any = "validation") -> JsonSchemaValue:
        whole = super().generate(schema, mode)
        definitions = whole.pop("$defs", {})

        def inline(node: Any) -> Any:
            if isinstance(node, list):
                return [inline(item) for item in node]
            if not isinstance(node, dict):
                return node
            if isinstance(reference := node.pop("$ref", None), str):
                node = definitions[reference.rpartition("/")[2]] | node
            noise = ("title", "additionalProperties") if node.get("type") == "object" else ()
            large = [key for key in COUNTS if isinstance(node.get(key), int) and node[key] > MAX_COUNT]
            return {key: inline(value) for key, value in node.items() if key not in (*noise, *large)}

        return dict(inline(whole))
