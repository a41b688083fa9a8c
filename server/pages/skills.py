"""Serves /skills, and the composer's list of skills. Changes go through /api/skills."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from starlette.responses import HTMLResponse, Response

from broker.errors import NotFoundError
from broker.skills.service import SkillRef, SkillService
from broker.skills.views import SkillDetail, SkillList
from server.api.skills import AnySkill, Line, SkillText
from server.dependencies import BrokerDep, SiteDep, SkillsDep
from server.middleware.errors import wants_json
from server.pages.layout import LayoutDep, PageLayout
from tools.skills.document import Fields, SkillProblem, error, warning
from web.skills import forms
from web.skills.listing import SkillUrls, deleted, matching
from web.templating import macro, render_in_thread

router = APIRouter(include_in_schema=False)


async def _listing(skills: SkillsDep, workspace: Line = "") -> SkillList:
    return await skills.all(workspace)


Listing = Annotated[SkillList, Depends(_listing)]


async def _places(broker: BrokerDep, workspace: Line = "") -> SkillUrls:
    return SkillUrls(workspace, broker.cluster.name if broker.cluster else "")


Places = Annotated[SkillUrls, Depends(_places)]


async def _search_context(
    skills: SkillsDep, listing: Listing, places: Places, q: Line = "", source: Line = ""
) -> dict[str, object]:
    is_filtered = bool(q.strip()) or source not in ("", "user")
    return {
        "places": places,
        "notes": listing.notes,
        "q": q,
        "source": source,
        "skills": matching(listing, q, source),
        "deleted": [] if is_filtered else deleted(listing, await skills.versions()),
    }


SearchContext = Annotated[dict[str, object], Depends(_search_context)]


@router.get("/skills")
async def skills_page(layout: LayoutDep, context: SearchContext) -> Response:
    return await layout.page("skills/index.html", None, **context)


@router.get("/skills/list")
async def search_skills(site: SiteDep, context: SearchContext) -> Response:
    return HTMLResponse(await render_in_thread("skills/list.html", site, **context))


@router.get("/skills/new")
async def new_skill_page(layout: LayoutDep, skills: SkillsDep, listing: Listing, places: Places) -> Response:
    return await _editor(layout, skills, None, listing, places)


@router.post("/skills/draft")
async def skill_draft(skills: SkillsDep, listing: Listing, text: SkillText, name: Line = "") -> Response:
    """Renders the editor's form, text and problems for an unsaved draft of the skill `name`."""
    draft = await skills.validate(text.content, text.fields, name)
    problems = draft.problems + (_clashes(draft.fields.name, listing) if draft.fields.name != name else [])

    def draw() -> str:
        form = forms.form(draft.content, draft.fields, listing.tools)
        return macro("skills/form.html", "draft")(form, listing.tools, draft.content, problems)

    return HTMLResponse(await asyncio.to_thread(draw))


@router.get("/skills/{source}/{name}")
async def skill_page(
    request: Request, layout: LayoutDep, skills: SkillsDep, listing: Listing, places: Places, ref: AnySkill
) -> Response:
    """Renders a skill's editor, also for one that was renamed or deleted elsewhere, since a tab may hold a draft."""
    skill: SkillDetail | None
    try:
        skill = await skills.get(ref)
    except NotFoundError:
        if ref.source != "user" or (not (skill := await skills.renamed(ref)) and wants_json(request)):
            raise
    page = await _editor(layout, skills, skill, listing, places, ref)
    page.status_code = 200 if skill else 404
    return page


@router.get("/complete/skills")
async def complete_skill(listing: Listing) -> Response:
    runnable = [skill for skill in listing.skills if skill.runnable]
    return HTMLResponse(await asyncio.to_thread(macro("skills/composer.html", "options"), runnable, forms.parameters))


async def _editor(
    layout: PageLayout,
    skills: SkillService,
    skill: SkillDetail | None,
    listing: SkillList,
    places: SkillUrls,
    asked: SkillRef | None = None,
) -> Response:
    fields = Fields(**{name: getattr(skill, name) for name in Fields.model_fields}) if skill else Fields()
    return await layout.page(
        "skills/editor.html",
        skill=skill,
        asked=asked,
        form=await asyncio.to_thread(forms.form, skill.content if skill else "", fields, listing.tools),
        tools=listing.tools,
        versions=await skills.versions(skill.name) if skill and skill.source == "user" else [],
        places=places,
    )


def _clashes(name: str, listing: SkillList) -> list[SkillProblem]:
    return [
        error(f"You already have a skill named {name}.")
        if other.source == "user"
        else warning(f"It will hide the {other.source} skill named {name}.")
        for other in listing.skills
        if other.name == name
    ]
