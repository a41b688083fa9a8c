"""Renders a page inside the layout that all pages share: the sidebar, the top bar and the dialogs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.responses import HTMLResponse, Response

from broker.cluster.cluster import Cluster
from broker.sessions.queries import SessionQueries
from broker.state.session import State
from server.dependencies import (
    AuthenticatorDep,
    BrokerDep,
    InboxDep,
    QueriesDep,
    ScheduleViewsDep,
    SettingsDep,
    SiteDep,
)
from web.pages import sidebar
from web.site import Site
from web.templating import render_in_thread


@dataclass(frozen=True)
class PageLayout:
    queries: SessionQueries
    site: Site
    sidebar_limit: int
    open_questions: int
    stuck_schedules: int
    can_sign_out: bool
    cluster: Cluster | None

    async def page(self, template: str, state: State | None = None, **context: object) -> Response:
        """Renders a template that extends base.html. With a `state`, the page's socket follows that session."""
        context |= await sidebar.context(self.queries, limit=self.sidebar_limit)
        context["machines"] = list(self.cluster.machines.values()) if self.cluster else []
        context["this_machine"] = self.cluster and self.cluster.name
        context["open_questions"] = self.open_questions
        context["stuck_schedules"] = self.stuck_schedules
        context["parent"] = state and state.parent and await self.queries.find(state.parent)
        html = await render_in_thread(template, self.site, state=state, can_sign_out=self.can_sign_out, **context)
        return HTMLResponse(html)


async def _layout(
    queries: QueriesDep,
    site: SiteDep,
    settings: SettingsDep,
    authenticator: AuthenticatorDep,
    inbox: InboxDep,
    broker: BrokerDep,
    schedules: ScheduleViewsDep,
) -> PageLayout:
    return PageLayout(
        queries,
        site,
        settings.session_list_limit,
        await inbox.count_everywhere(),
        schedules.needing_attention,
        can_sign_out=not authenticator.is_anonymous,
        cluster=broker.cluster,
    )


LayoutDep = Annotated[PageLayout, Depends(_layout)]
