"""What every template knows about the place that it is served from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    title: str
    base: str
    """The sub-path that every address starts with: empty, or such as `/agent`."""
