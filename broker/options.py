"""All that a broker is told at its start. Each part keeps its own options beside its code."""

from dataclasses import dataclass, field
from pathlib import Path

from broker.cluster.options import ClusterOptions
from broker.models.options import ModelOptions
from broker.permissions.rules import PermissionOptions
from tools.browser.options import BrowserOptions
from tools.desktop.service import DesktopOptions
from tools.skills.library import SkillOptions
from tools.web.options import WebOptions


@dataclass(frozen=True)
class BrokerOptions:
    home: Path
    workspace: Path
    models: ModelOptions
    database_url: str | None = None
    machine: str = "local"
    """This machine's name."""
    cluster: ClusterOptions | None = None
    secrets: tuple[str, ...] = ()
    """Values, such as the token, that no variable of a command's environment may hold."""
    ended_by_a_restore: tuple[str, ...] = ()
    """The kinds of the server's records that give access, which may have been taken away since a backup."""
    retention_days: float | None = None
    skills: SkillOptions = field(default_factory=SkillOptions)
    browser: BrowserOptions = field(default_factory=BrowserOptions)
    permissions: PermissionOptions = field(default_factory=PermissionOptions)
    desktop: DesktopOptions = field(default_factory=DesktopOptions)
    checkpoints: bool = True
    web: WebOptions = field(default_factory=WebOptions)
    file_roots: tuple[Path, ...] = ()
    """The folders, besides a session's workspace, whose files the person may open."""
    user_home: Path | None = None
    """The person's home folder, where other tools keep their set-up. With None, none of that is read."""
    borrowed_home: Path | None = None
    """For a standalone run, the real home, which has the settings. `home` then holds only the run's sessions."""

    @property
    def settings_home(self) -> Path:
        """Returns the folder with the person's skills, instructions, hooks, extensions and memory."""
        return self.borrowed_home or self.home
