"""Declares the services that a route or a socket can take as parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.requests import HTTPConnection

from broker.broker import Broker
from broker.mcp.service import McpService
from broker.memory.files import MemoryFiles
from broker.models.catalogue.catalogue import Catalogue
from broker.models.settings import ModelSettings
from broker.models.settings.authorizations import Authorizations
from broker.permissions.rules import Permissions
from broker.permissions.spending import Budget
from broker.permissions.trust import Trust
from broker.protocol.events import Session
from broker.purge.everywhere import ClusterPurges
from broker.purge.service import PurgeService
from broker.secrets.named import NamedSecrets
from broker.sessions.changes import ChangeQueries
from broker.sessions.context import ContextQueries
from broker.sessions.git.actions import GitActions
from broker.sessions.git.queries import GitQueries
from broker.sessions.inbox import Inbox
from broker.sessions.overview import RunningOverview
from broker.sessions.queries import SessionQueries
from broker.sessions.secret_answers import SecretAnswers
from broker.sessions.setup import SetupQueries
from broker.sessions.transfer.service import TransferService
from broker.setup.agent_files import AgentFiles
from broker.setup.personal import PersonalInstructions
from broker.sharing.guests import GuestQueries
from broker.sharing.links import ShareLinks
from broker.sharing.scan import KeyScanner
from broker.skills.service import SkillService
from broker.storage.service import StorageService
from broker.terminals import TerminalControl
from broker.triggers.schedules.editor import ScheduleEditor
from broker.triggers.schedules.views import ScheduleViews
from broker.triggers.webhooks.service import WebhookService
from broker.workspaces.files.reader import FileReader
from broker.workspaces.files.service import FileService
from broker.workspaces.new_folders import NewFolders
from broker.workspaces.worktrees.service import Worktrees
from server.auth.authenticator import Authenticator
from server.auth.origins import Origins
from server.auth.signin import SignIn
from server.notifications.service import Notifications
from server.preview.credentials import PreviewCredentials
from server.preview.registry import PreviewRegistry
from server.settings import Settings
from tools.browser.service import BrowserService
from tools.extensions.registry import ToolRegistry
from web.conversation.lookups import LogLookup
from web.site import Site


@dataclass(frozen=True)
class AppState:
    """Holds what the dependencies below hand out. No route sees it."""

    settings: Settings
    site: Site
    origins: Origins
    signin: SignIn
    broker: Broker
    previews: PreviewRegistry
    preview_credentials: PreviewCredentials
    notifications: Notifications


def state_of(connection: HTTPConnection) -> AppState:
    """Returns the application's state. A request that came through another machine has that machine's addresses."""
    state: AppState = getattr(connection.state, "bridged", None) or connection.app.state.moorage
    return state


def _provide(select: Callable[[AppState], object]) -> Any:
    async def dependency(connection: HTTPConnection) -> object:  # FastAPI would run a plain function in a thread.
        return select(state_of(connection))

    return Depends(dependency)


SettingsDep = Annotated[Settings, _provide(lambda app: app.settings)]
SiteDep = Annotated[Site, _provide(lambda app: app.site)]
OriginsDep = Annotated[Origins, _provide(lambda app: app.origins)]
SignInDep = Annotated[SignIn, _provide(lambda app: app.signin)]
AuthenticatorDep = Annotated[Authenticator, _provide(lambda app: app.signin.authenticator)]
NotificationsDep = Annotated[Notifications, _provide(lambda app: app.notifications)]
PreviewsDep = Annotated[PreviewRegistry, _provide(lambda app: app.previews)]
PreviewCredentialsDep = Annotated[PreviewCredentials, _provide(lambda app: app.preview_credentials)]

BrokerDep = Annotated[Broker, _provide(lambda app: app.broker)]
"""For a route that creates, commands, watches or deletes sessions. Any other takes one of the services below."""
QueriesDep = Annotated[SessionQueries, _provide(lambda app: app.broker.queries)]
ChangesDep = Annotated[ChangeQueries, _provide(lambda app: app.broker.changes)]
ContextDep = Annotated[ContextQueries, _provide(lambda app: app.broker.context)]
SetupDep = Annotated[SetupQueries, _provide(lambda app: app.broker.setup)]
InstructionsDep = Annotated[PersonalInstructions, _provide(lambda app: app.broker.personal_instructions)]
AgentFilesDep = Annotated[AgentFiles, _provide(lambda app: app.broker.agent_files)]
InboxDep = Annotated[Inbox, _provide(lambda app: app.broker.inbox)]
GitDep = Annotated[GitQueries, _provide(lambda app: app.broker.git)]
GitActionsDep = Annotated[GitActions, _provide(lambda app: app.broker.git_actions)]
OverviewDep = Annotated[RunningOverview, _provide(lambda app: app.broker.overview)]
FilesDep = Annotated[FileService, _provide(lambda app: app.broker.files)]
WorktreesDep = Annotated[Worktrees, _provide(lambda app: app.broker.worktrees)]
NewFoldersDep = Annotated[NewFolders, _provide(lambda app: app.broker.new_folders)]
SkillsDep = Annotated[SkillService, _provide(lambda app: app.broker.skills)]
SharesDep = Annotated[ShareLinks, _provide(lambda app: app.broker.shares)]
GuestsDep = Annotated[GuestQueries, _provide(lambda app: app.broker.guests)]
KeyScannerDep = Annotated[KeyScanner, _provide(lambda app: app.broker.key_scanner)]
TransfersDep = Annotated[TransferService, _provide(lambda app: app.broker.transfers)]
CatalogueDep = Annotated[Catalogue, _provide(lambda app: app.broker.catalogue)]
ModelSettingsDep = Annotated[ModelSettings, _provide(lambda app: app.broker.model_settings)]
AuthorizationsDep = Annotated[Authorizations, _provide(lambda app: app.broker.authorizations)]
ScheduleEditorDep = Annotated[ScheduleEditor, _provide(lambda app: app.broker.schedules.editor)]
ScheduleViewsDep = Annotated[ScheduleViews, _provide(lambda app: app.broker.schedules.views)]
MemoryDep = Annotated[MemoryFiles, _provide(lambda app: app.broker.memory)]
PurgeDep = Annotated[PurgeService | ClusterPurges, _provide(lambda app: app.broker.purges)]
StorageDep = Annotated[StorageService, _provide(lambda app: app.broker.storage)]
BudgetDep = Annotated[Budget, _provide(lambda app: app.broker.budget)]
PermissionsDep = Annotated[Permissions, _provide(lambda app: app.broker.permissions)]
TrustDep = Annotated[Trust, _provide(lambda app: app.broker.trust)]
SecretsDep = Annotated[NamedSecrets, _provide(lambda app: app.broker.secrets)]
SecretAnswersDep = Annotated[SecretAnswers, _provide(lambda app: app.broker.secret_answers)]
WebhooksDep = Annotated[WebhookService, _provide(lambda app: app.broker.webhooks)]
McpDep = Annotated[McpService, _provide(lambda app: app.broker.mcp)]
ToolsDep = Annotated[ToolRegistry, _provide(lambda app: app.broker.tools)]
TerminalControlDep = Annotated[TerminalControl, _provide(lambda app: app.broker.terminal_control)]
BrowserDep = Annotated[BrowserService, _provide(lambda app: app.broker.tool_services["browser"])]


async def _session(queries: QueriesDep, id: str) -> Session:
    return await queries.get(id)


SessionDep = Annotated[Session, Depends(_session)]
"""The summary of the session that the path's `{id}` names. Reading it does not load the session."""


async def _own_session(queries: QueriesDep, id: str) -> Session:
    return await queries.get_own(id)


OwnSessionDep = Annotated[Session, Depends(_own_session)]
"""The same, for a route that needs its files or programs. This machine may have others at the same paths."""


async def _file_reader(
    request: Request, files: FilesDep, worktrees: WorktreesDep, session: OwnSessionDep
) -> FileReader:
    if "path" in request.path_params:  # A conversation's pictures and its export need no worktree.
        await worktrees.ensure(session.workspace)
    return await files.reader(session)


FileReaderDep = Annotated[FileReader, Depends(_file_reader)]
"""The files that the person may reach in that session."""


async def _history(queries: QueriesDep, catalogue: CatalogueDep, id: str) -> LogLookup:
    return LogLookup(queries, catalogue, await queries.readable_state(id))


HistoryDep = Annotated[LogLookup, Depends(_history)]
"""That session's state and log, for a route that renders them."""
