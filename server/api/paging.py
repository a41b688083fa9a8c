"""Gives out in pages the lists whose entries cannot be refused, such as changed files and running programs."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query
from pydantic import Field

T = TypeVar("T")

PAGE_SIZE = 10_000

NextOffset = Annotated[int | None, Field(description="The `offset` of the next page, or null if this is the last.")]


@dataclass(frozen=True)
class Page:
    """The same stretch of each list in an answer."""

    offset: int

    def of(self, entries: Sequence[T]) -> list[T]:
        return list(entries[self.offset : self.offset + PAGE_SIZE])

    def next_offset(self, *lists: Sized) -> int | None:
        end = self.offset + PAGE_SIZE
        return end if any(len(each) > end for each in lists) else None


async def _page(offset: Annotated[int, Query(ge=0, description="An earlier answer's `next_offset`.")] = 0) -> Page:
    return Page(offset)


PageDep = Annotated[Page, Depends(_page)]
