"""Imports a module that is slow to load, off the event loop."""

import asyncio
import threading
from importlib import import_module
from types import ModuleType

# Two threads that enter one package at different modules can each get the other's half-imported one.
_one_at_a_time = threading.Lock()


async def load(name: str) -> ModuleType:
    return await asyncio.to_thread(_load, name)


def _load(name: str) -> ModuleType:
    with _one_at_a_time:
        return import_module(name)
