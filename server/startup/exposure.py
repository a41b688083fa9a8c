"""Checks that Moorage is protected before other machines can reach it."""

from broker.errors import StartupError
from broker.state.folder import TOKEN_FILE
from server.auth.origins import is_local
from server.settings import Settings
from server.startup import home

MIN_TOKEN_LENGTH = 16


def require_protection(settings: Settings, *, on_loopback: bool) -> None:
    """Raises StartupError if other machines could reach Moorage with no token, or with a short one."""
    if on_loopback and settings.public_url is None:
        return
    exposed = f"{settings.source('public_url')} is set" if on_loopback else _bind(settings)
    if settings.allow_anonymous:
        anonymous = settings.source("allow_anonymous")
        raise StartupError(f"{anonymous} is for loopback only, but {exposed}: anyone could run commands here.")
    if (token := home.known_token(settings)) and len(token) < MIN_TOKEN_LENGTH:
        source = settings.source("token") if settings.token else f"The token in {settings.home / TOKEN_FILE}"
        raise StartupError(
            f"{source} is too short, since {exposed}. Give it {MIN_TOKEN_LENGTH} characters or more, "
            "or remove it, and Moorage makes one."
        )


def warning(settings: Settings, *, on_loopback: bool) -> str | None:
    """Returns a warning if other machines reach Moorage over plain HTTP."""
    public = settings.public_url or ""
    if not on_loopback:
        cause = _bind(settings)
    elif public.startswith("http:") and not is_local(public):
        cause = f"{settings.source('public_url')} is not https"
    else:
        return None
    return (
        f"Warning: {cause}, so other machines reach Moorage over plain HTTP. "
        "Whoever can read that traffic can run commands here. Use a proxy with TLS, or a tunnel."
    )


def _bind(settings: Settings) -> str:
    return f"{settings.source('host')} is {settings.host!r}"
