"""Reads every setting from the environment, and never from a file in the workspace."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    field_validator,
)
from pydantic_core import PydanticUseDefault

from broker.errors import StartupError
from broker.models.options import USUAL_LOCAL_SERVERS
from broker.protocol.events import Mode, Sandbox
from server.auth.origins import origin_of
from tools.browser.options import Lifetime
from tools.common.text import Text
from tools.desktop.service import DesktopKind
from tools.skills.scan import ScanLimits
from tools.web.options import EXA_URL

LogLevel = Literal["error", "warning", "info", "debug"]
LogFormat = Literal["text", "json"]

UNPREFIXED_NAMES = {"litellm_url": "LITELLM_URL", "litellm_key": "LITELLM_KEY", "pi_dir": "PI_CODING_AGENT_DIR"}
STEEL_ADDRESS_NAMES = ("STEEL_BROWSER_API_URL", "STEEL_LOCAL_API_URL", "STEEL_API_URL")
FALLBACK_NAMES = {
    "host": "HOST",
    "port": "PORT",
    "model": "PI_MODEL",
    "session_list_limit": "SESSION_LIST_LIMIT",
    "session_list_max_limit": "SESSION_LIST_MAX_LIMIT",
    "message_page_limit": "MESSAGE_PAGE_LIMIT",
    "message_page_max_limit": "MESSAGE_PAGE_MAX_LIMIT",
}


def variables(setting: str) -> list[str]:
    """Returns the variables that a setting is read from. The first one with a value counts."""
    if setting in UNPREFIXED_NAMES:
        return [UNPREFIXED_NAMES[setting]]
    if setting.startswith(("steel_", "exa_")):
        return [setting.upper(), *(STEEL_ADDRESS_NAMES if setting == "steel_base_url" else ())]
    names = [f"MOORAGE_{setting.upper()}", f"PI_WEBUI_{setting.upper()}"]
    return [*names, FALLBACK_NAMES[setting]] if setting in FALLBACK_NAMES else names


def _items(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _notify_urls(value: Any) -> Any:
    """Splits a list of Apprise addresses. They may hold commas, so only a comma before a scheme separates."""
    return re.split(r"[\s,]+(?=[\w+.-]+://)", value.strip(", ")) if isinstance(value, str) else value


def _web_address(url: str) -> str:
    if origin_of(url) is None:
        raise ValueError("should be an address that starts with http:// or https://")
    return url.rstrip("/")


def _public_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.query or parts.fragment or not re.fullmatch(r"(/[\w~-][\w.~-]*)*", parts.path, re.ASCII):
        raise ValueError("should end with the host or a plain sub-path, such as https://example.com/moorage")
    return f"{origin_of(url)}{parts.path}"


def _preview_address(url: str) -> str:
    is_well_formed = re.fullmatch(r"https?://[a-z0-9.-]*\{port\}[a-z0-9-]*\.[a-z0-9.-]*[a-z](:\d+)?/?", url.lower())
    if not is_well_formed or origin_of(url.lower().replace("{port}", "1")) is None:
        raise ValueError("should have {port} in its host name and no path, such as https://{port}.preview.example.com")
    return url.lower().rstrip("/")


def _cdp_address(url: str) -> str:
    if origin_of(re.sub(r"^ws", "http", url)) is None:
        raise ValueError("should be an address that starts with http://, https://, ws:// or wss://")
    return url


def _model_ref(ref: str) -> str:
    if not re.fullmatch(r"[^/]+/.+", ref):
        raise ValueError("should have the form provider/id")
    return ref


def _machine_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", name, re.ASCII):
        raise ValueError("should be up to 63 letters, digits, dots and hyphens")
    return name


def _host_name() -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", os.uname().nodename.partition(".")[0]).strip("-")[:63] or "local"


def _nats_address(url: str) -> str:
    if not re.fullmatch(r"(nats|tls)://([^\s/?#@\[\]]+@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?/?", url):
        raise ValueError("should look like nats://HOST or tls://USER:PASSWORD@HOST:4222, the password percent-encoded")
    return url


def header_safe(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise ValueError("should be one line of ASCII, since it travels in a header")
    return token


def _local_servers_unless_emptied() -> tuple[str, ...]:
    return () if any(name in os.environ for name in variables("local_servers")) else tuple(USUAL_LOCAL_SERVERS)


LOWER_CASE = BeforeValidator(lambda word: str(word).lower())
Folder = Annotated[Path, AfterValidator(lambda path: Path(os.path.realpath(os.path.expanduser(path))))]
WebAddress = Annotated[Text, AfterValidator(_web_address)]
Origin = Annotated[WebAddress, AfterValidator(origin_of)]
NatsAddress = Annotated[str, AfterValidator(_nats_address)]
PageSize = Annotated[PositiveInt, Field(le=10_000)]


class Settings(BaseModel):
    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=lambda setting: AliasChoices(*variables(setting))),
        frozen=True,
        validate_default=True,
    )

    home: Folder = Field(default_factory=lambda: user_data_path("moorage"))
    host: Annotated[Text, AfterValidator(lambda host: host.strip("[]"))] = "127.0.0.1"
    port: int = Field(default=3001, ge=0, le=65535)
    title: Text = "Moorage"
    log_level: Annotated[LogLevel, LOWER_CASE] = "warning"
    log_format: Annotated[LogFormat, LOWER_CASE] = "text"
    quiet: bool = False

    token: Annotated[str, AfterValidator(header_safe)] | None = Field(default=None, repr=False)
    allow_anonymous: bool = False
    allowed_origins: Annotated[tuple[Origin, ...], BeforeValidator(_items)] = ()
    public_url: Annotated[WebAddress, AfterValidator(_public_address)] | None = None
    url: Annotated[WebAddress, AfterValidator(_public_address)] | None = None
    preview_url: Annotated[Text, AfterValidator(_preview_address)] | None = None
    file_roots: Annotated[tuple[Folder, ...], BeforeValidator(_items)] = ()

    mode: Mode | None = None
    sandbox: Sandbox | None = None

    database_url: str | None = Field(default=None, repr=False)
    machine: Annotated[str, AfterValidator(_machine_name)] = Field(default_factory=_host_name)
    nats_url: Annotated[tuple[NatsAddress, ...], BeforeValidator(_items)] = Field(default=(), repr=False)
    nats_credentials: Folder | None = None
    nats_ca: Folder | None = None
    nats_certificate: Folder | None = None
    secrets_key: str | None = Field(default=None, min_length=32, repr=False)
    retention_days: float | None = Field(default=None, gt=0, le=36_500)
    checkpoints: bool = True
    notify_urls: Annotated[tuple[str, ...], BeforeValidator(_notify_urls)] = Field(default=(), repr=False)
    push_hosts: Annotated[tuple[str, ...], BeforeValidator(_items)] = ()

    model: Annotated[Text, AfterValidator(_model_ref)] | None = None
    restrict_models_to_scoped: bool = False
    force_model_alias_labels: bool = False
    local_servers: Annotated[tuple[WebAddress, ...], BeforeValidator(_items)] = Field(
        default_factory=_local_servers_unless_emptied
    )
    litellm_url: WebAddress | None = None
    litellm_key: str | None = Field(default=None, repr=False)
    pi_dir: Folder = Field(default_factory=lambda: Path.home() / ".pi" / "agent")

    user_skills_dir: Folder | None = None
    shared_skills_dir: Folder | None = None
    skill_max_files: PositiveInt = ScanLimits.max_files
    skill_parse_byte_budget: PositiveInt = ScanLimits.parse_byte_budget
    skill_file_max_bytes: Annotated[PositiveInt, Field(le=2_000_000)] = ScanLimits.file_max_bytes
    skill_max_depth: Annotated[PositiveInt, Field(le=100)] = ScanLimits.max_depth
    skill_directory_entry_limit: Annotated[PositiveInt, Field(le=1_000_000)] = ScanLimits.directory_entry_limit

    desktop: Annotated[DesktopKind, LOWER_CASE] = "private"

    chromium: Text | None = None
    chromium_profile: Folder | None = None
    browser_cdp_url: Annotated[Text, AfterValidator(_cdp_address)] | None = Field(default=None, repr=False)
    steel_api_key: Annotated[str, AfterValidator(header_safe)] | None = Field(default=None, repr=False)
    steel_base_url: WebAddress | None = None
    steel_session_mode: Annotated[Lifetime, LOWER_CASE] = "session"
    steel_session_timeout_ms: PositiveInt | None = None
    steel_session_headless: bool | None = None
    steel_session_region: Text | None = None
    steel_session_profile_id: Text | None = None
    steel_session_persist_profile: bool | None = None
    steel_session_credentials: bool | None = None
    steel_session_namespace: Text | None = None
    steel_use_proxy: bool | None = None
    steel_proxy_url: Text | None = Field(default=None, repr=False)
    steel_solve_captcha: bool | None = None

    exa_api_key: Annotated[str, AfterValidator(header_safe)] | None = Field(default=None, repr=False)
    exa_base_url: WebAddress = EXA_URL
    searxng_url: WebAddress | None = Field(default=None, repr=False)

    session_list_limit: PageSize = 30
    session_list_max_limit: PageSize = 100
    message_page_limit: PageSize = 60
    message_page_max_limit: PageSize = 200

    _flags: frozenset[str] = PrivateAttr(default=frozenset())

    @field_validator("*", mode="before")
    @classmethod
    def _trimmed(cls, value: Any) -> Any:
        """Strips each value, since a file of variables saved with CRLF leaves a return at its end."""
        if isinstance(value, str) and not (value := value.strip()):
            raise PydanticUseDefault
        return value

    @classmethod
    def read(cls, **flags: str | None) -> "Settings":
        """Reads the settings. Command-line flags, given by setting, override the environment. Raises StartupError."""
        given = {name: value for name, value in os.environ.items() if value}
        given |= {variables(name)[0]: value for name, value in flags.items() if value}
        flagged = frozenset(name for name, value in flags.items() if value)
        try:
            settings = cls.model_validate(given)
        except ValidationError as invalid:
            # The value is left out, since it may be a secret.
            error = invalid.errors()[0]
            setting = next(name for name in cls.model_fields if error["loc"][0] in variables(name))
            problem = "Input should be true or false" if error["type"] == "bool_parsing" else error["msg"]
            problem = re.sub(r"^(Value error,|Input) |, unable to .*", "", problem)
            raise StartupError(f"{_source(setting, flagged)} {problem}.") from None
        settings._flags = flagged
        return settings

    def source(self, setting: str) -> str:
        """Returns the flag or variable that gave a setting its value, for a message about it."""
        return _source(setting, self._flags)

    def reword(self, message: str) -> str:
        """Replaces each MOORAGE_* name in a message of the broker's with the flag or variable that was read."""
        sources = {variables(setting)[0]: self.source(setting) for setting in type(self).model_fields}
        return re.sub(r"MOORAGE_\w+", lambda name: sources.get(name[0], name[0]), message)

    @property
    def base(self) -> str:
        """Returns the sub-path of the public address, such as `/moor`, or an empty string."""
        return urlsplit(self.public_url or "").path


def _source(setting: str, flags: frozenset[str]) -> str:
    names = variables(setting)
    return f"--{setting}" if setting in flags else next(filter(os.environ.get, names), names[0])
