"""The tools that every session has."""

from tools.ask import ask
from tools.shell.bash import bash
from tools.shell.jobs import jobs
from tools.tool import Tool

TOOLS: tuple[Tool, ...] = (bash, jobs, ask)
