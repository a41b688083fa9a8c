"""Makes the records of a home that worked alone name its machine, so that they apply to no other's folders."""

from typing import Any

from broker.mcp import switches
from broker.permissions import rules, trust
from broker.secrets import named
from broker.store.projects import ProjectKeys
from broker.triggers.schedules import registry
from broker.triggers.webhooks import definitions

PLACED_PARTS = {registry.SCHEDULES: "work", definitions.RECORD: "webhook"}
"""By kind of record, the part that has a field for its machine."""


def placed(kind: str, key: str, record: Any, projects: ProjectKeys) -> tuple[str, Any]:
    """Returns a record's new key and value."""
    if projects.machine in (None, projects.first):
        return key, record
    if kind == rules.RULES:
        project = projects.key(record["workspace"])
        key = rules.rule_id(project, record.get("session"), record["pattern"])
        return key, record | {"id": key, "workspace": project}
    if kind == trust.RECORDS:
        project = projects.key(record["project"])
        key = trust.record_id(project)
        return key, record | {"id": key, "project": project}
    if kind == switches.RECORDS:
        record = record | {"project": projects.key(record["project"])}
        return switches.switch_id(record), record
    if kind in PLACED_PARTS:
        return key, record | {PLACED_PARTS[kind]: record[PLACED_PARTS[kind]] | {"machine": projects.machine}}
    if kind == named.RECORD:
        return key, record | {"projects": [*map(projects.key, record["projects"])]}
    return key, record
