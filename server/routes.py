"""Lists every router of the application. A new module with routes is added here."""

from server.api import (
    agents,
    artifacts,
    authorizations,
    browser,
    changes,
    context,
    devices,
    events,
    extensions,
    file_changes,
    files,
    git,
    health,
    jobs,
    machines,
    manifest,
    mcp,
    memory,
    metrics,
    models,
    moving,
    new_folders,
    notifications,
    permissions,
    previews,
    prompts,
    providers,
    purge,
    questions,
    running,
    schedules,
    schema,
    screens,
    secrets,
    sessions,
    setup,
    shares,
    skills,
    spending,
    terminals,
    transfer,
    trust,
    webhooks,
    worktrees,
)
from server.pages import agents as agents_pages
from server.pages import authorizations as authorizations_pages
from server.pages import browser as browser_pages
from server.pages import changes as changes_pages
from server.pages import composer as composer_pages
from server.pages import context as context_pages
from server.pages import conversation as conversation_pages
from server.pages import devices as devices_pages
from server.pages import extensions as extensions_pages
from server.pages import files as files_pages
from server.pages import git as git_pages
from server.pages import guests as guests_pages
from server.pages import inbox as inbox_pages
from server.pages import machines as machines_pages
from server.pages import memory as memory_pages
from server.pages import model_picker as model_picker_pages
from server.pages import moving as moving_pages
from server.pages import notifications as notifications_pages
from server.pages import permissions as permissions_pages
from server.pages import previews as previews_pages
from server.pages import purge as purge_pages
from server.pages import running as running_pages
from server.pages import schedules as schedules_pages
from server.pages import secrets as secrets_pages
from server.pages import sessions as sessions_pages
from server.pages import settings as settings_pages
from server.pages import setup as setup_pages
from server.pages import shares as shares_pages
from server.pages import sidebar as sidebar_pages
from server.pages import signin as signin_pages
from server.pages import skills as skills_pages
from server.pages import transfer as transfer_pages
from server.pages import trust as trust_pages
from server.pages import webhooks as webhooks_pages
from server.pages import worktrees as worktrees_pages
from server.sockets import guests as guests_socket
from server.sockets import screens as screens_socket
from server.sockets import session as session_socket
from server.sockets import terminals as terminals_socket

ROUTERS = (
    # FastAPI tries them in order, and prepares each when it first gets that far. So the busiest come first.
    health.router,
    sessions.router,
    session_socket.router,
    # JSON
    agents.router,
    artifacts.router,
    authorizations.router,
    browser.router,
    changes.router,
    context.router,
    devices.router,
    events.router,
    extensions.router,
    mcp.router,
    file_changes.router,
    files.router,
    git.router,
    jobs.router,
    machines.router,
    moving.router,
    manifest.router,
    memory.router,
    metrics.router,
    models.router,
    new_folders.router,
    notifications.router,
    permissions.router,
    previews.router,
    prompts.router,
    providers.router,
    purge.router,
    questions.router,
    running.router,
    schedules.router,
    schema.router,
    screens.router,
    secrets.router,
    setup.router,
    shares.router,
    skills.router,
    spending.router,
    terminals.router,
    transfer.router,
    trust.router,
    webhooks.router,
    worktrees.router,
    # WebSockets
    guests_socket.router,
    screens_socket.router,
    terminals_socket.router,
    # HTML
    agents_pages.router,
    authorizations_pages.router,
    browser_pages.router,
    changes_pages.router,
    composer_pages.router,
    context_pages.router,
    conversation_pages.router,
    devices_pages.router,
    extensions_pages.router,
    files_pages.router,
    git_pages.router,
    guests_pages.router,
    machines_pages.router,
    memory_pages.router,
    inbox_pages.router,
    moving_pages.router,
    model_picker_pages.router,
    notifications_pages.router,
    permissions_pages.router,
    previews_pages.router,
    purge_pages.router,
    running_pages.router,
    schedules_pages.router,
    secrets_pages.router,
    sessions_pages.router,
    settings_pages.router,
    setup_pages.router,
    shares_pages.router,
    sidebar_pages.router,
    signin_pages.router,
    skills_pages.router,
    transfer_pages.router,
    trust_pages.router,
    webhooks_pages.router,
    worktrees_pages.router,
)
