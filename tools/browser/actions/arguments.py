"""The arguments of the `browser` tool. One flat schema serves all actions, and each one's signature picks from it."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from tools.base.tool import CompactSchema
from tools.browser.actions.input import KEYS, FormField
from tools.browser.actions.mouse import Button, Gesture, Modifier, Side
from tools.browser.actions.targets import TARGET_RULE, ElementTarget
from tools.errors import ToolError


def _as_modifiers(value: Any) -> Any:
    """Takes "ctrl+shift", or a list of keys in their usual spellings."""
    keys = re.findall(r"\w+", value) if isinstance(value, str) else value
    return [KEYS.get(str(key).lower(), key) for key in keys] if isinstance(keys, list) else keys


# These keep the schema small. The skill has the details.
AS_TEXT = WithJsonSchema({"type": "string"})
AS_POINTS = WithJsonSchema({"type": "array", "items": {"type": "array", "items": {"type": "number"}}})
Size = Annotated[int, Field(ge=100, le=4000)]
Pixels = Annotated[float, Field(ge=-1e6, le=1e6)]
Strings = Annotated[list[str], Field(max_length=200)]
DEFAULTS = {"button": "left", "gesture": "click", "count": 1, "part": 1, "checked": True}
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "minItems", "maxItems", "maxLength")


class BrowserArguments(BaseModel, defer_build=True):
    model_config = ConfigDict(allow_inf_nan=False)

    url: str | None = None
    target: ElementTarget | None = None
    text: Annotated[str, Field(max_length=100_000)] | None = None
    submit: bool | None = None
    slowly: bool | None = None
    keys: Annotated[str, Field(max_length=2000)] | None = None
    values: Strings | None = None
    checked: bool | None = None
    fields: Annotated[list[FormField], Field(min_length=1, max_length=50)] | None = None
    paths: Annotated[Strings, Field(min_length=1)] | None = None
    to: ElementTarget | None = None
    button: Button | None = None
    count: Annotated[int, Field(ge=1, le=3)] | None = None
    gesture: Gesture | None = None
    x: Pixels | None = None
    y: Pixels | None = None
    dx: Pixels | None = None
    dy: Pixels | None = None
    path: Annotated[list[tuple[Pixels, Pixels]], Field(max_length=500), AS_POINTS] | None = None
    hold: Annotated[float, Field(ge=0, le=30)] | None = None
    modifiers: Annotated[list[Modifier], Field(max_length=4), BeforeValidator(_as_modifiers), AS_TEXT] | None = None
    side: Annotated[Side, AS_TEXT] | None = None
    width: Size | None = None
    height: Size | None = None
    seconds: Annotated[float, Field(gt=0, le=120)] | None = None
    gone: bool | None = None
    accept: bool | None = None
    part: Annotated[int, Field(ge=1)] | None = None
    full_page: bool | None = None
    shape: dict[str, Any] | None = Field(default=None, alias="schema")
    code: str | None = None
    tab: str | None = None
    tabs: Strings | None = None
    name: Annotated[str, Field(max_length=1000)] | None = None
    index: int | None = None


@cache
def schema(actions: tuple[str, ...]) -> dict[str, Any]:
    """Returns the tool's schema, with a target's fields at the top level. Bounds are left out to keep it small."""

    def without_bounds(node: Any) -> Any:
        return (
            {key: without_bounds(value) for key, value in node.items() if key not in BOUNDS}
            if isinstance(node, dict)
            else node
        )

    properties = without_bounds(BrowserArguments.model_json_schema(schema_generator=CompactSchema)["properties"])
    first = {"action": {"type": "string", "enum": list(actions)}} | properties.pop("target")["properties"]
    return {"type": "object", "properties": first | properties, "required": ["action"]}


@dataclass(frozen=True)
class Signature:
    """The arguments that one action takes, read from its function."""

    action: str
    function: Callable[..., Any]
    leading: int
    """How many of the function's first parameters come from Moorage, not from the model."""
    takes_tab: bool = False

    @cached_property
    def required(self) -> dict[str, bool]:
        """Returns, for each argument's name, whether it is required."""
        parameters = list(inspect.signature(self.function).parameters.values())[self.leading :]
        return {each.name: each.default is each.empty for each in parameters} | (
            {"tab": False} if self.takes_tab else {}
        )

    @property
    def usage(self) -> str:
        names = ", ".join(name + "?" * (not required) for name, required in self.required.items())
        notes = [inspect.getdoc(self.function), f"{TARGET_RULE.capitalize()}." if "target" in self.required else None]
        return " ".join(filter(None, [f"Use: {self.action}({names.replace('target', 'TARGET')}).", *notes]))

    def bind(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the function's keyword arguments. Raises ToolError, with the action's usage."""
        given = {name: value for name, value in raw.items() if self._is_intended(name, value)}
        if "target" in self.required and (
            target := {key: given.pop(key) for key in ElementTarget.model_fields if key in given}
        ):
            given["target"] = target
        errors = [f"it takes no {name[:40]}" for name in given if name not in self.required][:5]
        errors += [f"{name} is missing" for name, required in self.required.items() if required and name not in given]
        if not errors:
            try:
                checked = BrowserArguments.model_validate(given)
                return {name: getattr(checked, "shape" if name == "schema" else name) for name in given}
            except ValidationError as error:
                errors = [f"{'.'.join(map(str, each['loc']))[:80]}: {each['msg']}" for each in error.errors()[:5]]
        raise ToolError(f"Invalid arguments: {'; '.join(errors)}. {self.usage}")

    def _is_intended(self, name: str, value: Any) -> bool:
        """Returns False for an empty or default value that a model has sent only to fill in every argument."""
        if value is None or (name not in self.required and DEFAULTS.get(name) == value):
            return False
        if any(value.values()) if name == "to" and isinstance(value, dict) else value:
            return True
        return name in self.required and (self.required[name] or value is False or name in ("index", "x", "y"))
