"""The tools that every session has."""

from tools.agents.tool import task
from tools.ask import ask
from tools.base.tool import Tool
from tools.files.edit import edit
from tools.files.find import find
from tools.files.grep import grep
from tools.files.read import read
from tools.files.write import write
from tools.memory.tool import memory
from tools.planning import plan, todo
from tools.schedule import schedule
from tools.shell.bash import bash
from tools.shell.jobs import jobs
from tools.skills.tool import skill
from tools.terminal.tool import terminal

TOOLS: tuple[Tool, ...] = (
    bash,
    jobs,
    read,
    write,
    edit,
    grep,
    find,
    ask,
    skill,
    memory,
    terminal,
    plan,
    todo,
    task,
    schedule,
)
