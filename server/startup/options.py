"""Turns the settings into the options that the broker and its tools take."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from broker.cluster.options import ClusterOptions
from broker.errors import StartupError
from broker.models.options import ModelOptions
from broker.models.providers.presets import ALL_PRESETS
from broker.options import BrokerOptions
from broker.permissions.rules import PermissionOptions
from server.auth import authenticator
from server.settings import Settings
from server.startup.home import running_at
from server.startup.listener import Listener
from tools.browser.options import BrowserOptions, SteelOptions
from tools.common.user_folders import in_home
from tools.desktop.service import DesktopOptions
from tools.skills.library import HOME_COMMANDS, HOME_FOLDERS, SkillOptions
from tools.skills.scan import ScanLimits
from tools.web.options import WebOptions


def broker_options(settings: Settings, listener: Listener | None, workspace: Path, token: str | None) -> BrokerOptions:
    skills = SkillOptions(
        user_dir=settings.user_skills_dir,
        shared_dirs=(
            settings.shared_skills_dir or settings.pi_dir / "skills",
            *(in_home(Path.home(), name) for name in (".pi/skills", *HOME_FOLDERS)),
        ),
        command_dirs=(*(in_home(Path.home(), name) for name in HOME_COMMANDS), settings.pi_dir / "prompts"),
        limits=ScanLimits(
            max_files=settings.skill_max_files,
            parse_byte_budget=settings.skill_parse_byte_budget,
            file_max_bytes=settings.skill_file_max_bytes,
            max_depth=settings.skill_max_depth,
            directory_entry_limit=settings.skill_directory_entry_limit,
        ),
    )
    browser = _browser_options(settings, listener)
    desktop = DesktopOptions(settings.desktop)
    return BrokerOptions(
        settings.home,
        workspace,
        model_options(settings),
        settings.database_url,
        machine=settings.machine,
        cluster=cluster_options(settings),
        secrets=(*_keys(settings, token), *_cluster_secrets(settings)),
        ended_by_a_restore=(authenticator.RECORD_KIND,),
        retention_days=settings.retention_days,
        skills=skills,
        browser=browser,
        permissions=_permission_options(settings),
        desktop=desktop,
        checkpoints=settings.checkpoints,
        file_roots=settings.file_roots,
        user_home=Path.home().resolve(),
        web=WebOptions(settings.exa_api_key, settings.exa_base_url, settings.searxng_url),
    )


def model_options(settings: Settings) -> ModelOptions:
    return ModelOptions(
        home=settings.home,
        pi_dir=settings.pi_dir,
        default_model=settings.model,
        scoped_only=settings.restrict_models_to_scoped,
        names_only=settings.force_model_alias_labels,
        local_servers=settings.local_servers,
        litellm_url=settings.litellm_url,
        litellm_key=settings.litellm_key,
        secrets_key=settings.secrets_key,
    )


def cluster_options(settings: Settings) -> ClusterOptions | None:
    """Returns how to join the other machines, or None without MOORAGE_NATS_URL. Raises StartupError."""
    if not settings.nats_url:
        return None
    if not settings.database_url:
        raise StartupError("MOORAGE_NATS_URL needs MOORAGE_DATABASE_URL: the machines share one PostgreSQL database.")
    if not settings.secrets_key:
        raise StartupError("MOORAGE_NATS_URL needs MOORAGE_SECRETS_KEY: 32 characters or more, the same everywhere.")
    return ClusterOptions(
        settings.nats_url,
        settings.secrets_key,
        credentials=settings.nats_credentials,
        ca_file=settings.nats_ca,
        certificate=settings.nats_certificate,
    )


def secrets(settings: Settings, token: str | None) -> tuple[str, ...]:
    """Returns the settings' values, and the providers' keys in the environment, that must never be shown."""
    keys = [os.environ.get(name, "").strip() for preset in ALL_PRESETS for name in preset.key_variables]
    addresses = (settings.browser_cdp_url, settings.steel_proxy_url, *settings.notify_urls)
    return tuple(
        filter(
            None,
            (*_keys(settings, token), *keys, *_database_secrets(settings), *_cluster_secrets(settings), *addresses),
        )
    )


def _keys(settings: Settings, token: str | None) -> tuple[str, ...]:
    return tuple(filter(None, (token, settings.litellm_key, settings.steel_api_key, settings.exa_api_key)))


def _cluster_secrets(settings: Settings) -> tuple[str, ...]:
    passwords = [password for url in settings.nats_url for password in re.findall(r"://(?:[^:/]*:)?(.+)@", url)]
    return tuple(filter(None, (settings.secrets_key, *passwords, *map(unquote, passwords))))


def _database_secrets(settings: Settings) -> tuple[str, ...]:
    database = settings.database_url or ""
    passwords = [*re.findall(r"://[^:/]*:(.+)@", database), *re.findall(r"[?&]password=([^&]+)", database)]
    return (database, *passwords, *map(unquote, passwords))


def _permission_options(settings: Settings) -> PermissionOptions:
    return PermissionOptions(
        mode=settings.mode,
        sandbox=settings.sandbox,
        is_anonymous=settings.allow_anonymous,
        private=tuple(filter(None, [settings.chromium_profile, settings.nats_credentials, settings.nats_certificate])),
        secrets=_database_secrets(settings),
    )


def _browser_options(settings: Settings, listener: Listener | None) -> BrowserOptions:
    steel = SteelOptions(
        api_key=settings.steel_api_key,
        base_url=settings.steel_base_url,
        lifetime=settings.steel_session_mode,
        timeout_ms=settings.steel_session_timeout_ms,
        headless=settings.steel_session_headless,
        region=settings.steel_session_region,
        profile_id=settings.steel_session_profile_id,
        persist_profile=settings.steel_session_persist_profile,
        credentials=settings.steel_session_credentials,
        namespace=settings.steel_session_namespace,
        use_proxy=settings.steel_use_proxy,
        proxy_url=settings.steel_proxy_url,
        solve_captcha=settings.steel_solve_captcha,
    )
    url = listener.url if listener else running_at(settings.home)
    own = (*filter(None, [url, settings.public_url]), *settings.allowed_origins)
    return BrowserOptions(own, settings.chromium, settings.chromium_profile, settings.browser_cdp_url, steel)
