"""Takes back what the person has allowed on a machine, before its name can go to another home."""

from contextlib import suppress

from broker.errors import NotFoundError
from broker.mcp import switches
from broker.services import Services
from broker.triggers.schedules.registry import ScheduleRegistry
from broker.triggers.webhooks.definitions import WebhookDefinitions


async def revoke_rights(
    machine: str, services: Services, schedules: ScheduleRegistry, webhooks: WebhookDefinitions
) -> None:
    """Revokes its projects' rules, trust, secrets and switches, sets their memory aside, and pauses its triggers."""
    there = f"{machine}:/"
    for rule in services.permissions.rules:
        if rule.workspace.startswith(there):
            with suppress(NotFoundError):
                await services.permissions.revoke(rule.id)
    for trusted in services.trust.projects:
        if trusted.project.startswith(there):
            with suppress(NotFoundError):
                await services.trust.revoke(trusted.id)
    for secret in services.secrets.all():
        for project in (it for it in secret.projects if it.startswith(there)):
            with suppress(NotFoundError):
                await services.secrets.revoke(secret.name, project)
    await switches.remove_below(services.store, there)
    for project in await services.memory.projects():
        if project.startswith(there):
            await services.memory.move(project, f"{machine} (forgotten){project.removeprefix(machine)}")
    await schedules.follow_moved_sessions()
    for schedule in list(schedules.schedules.values()):
        if schedule.work.machine == machine:
            with suppress(NotFoundError):
                await schedules.change(schedule.id, lambda now: now.held("person"))
    for webhook in await webhooks.all():
        if webhook.machine == machine:
            with suppress(NotFoundError):
                await webhooks.change(webhook.id, {"paused_by": webhook.paused_by or "person"})
