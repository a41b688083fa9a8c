"""A tool's context over a temporary folder, with real files and real processes."""

import asyncio
import itertools
import os
from contextlib import asynccontextmanager
from pathlib import Path

from broker.secrets.named import NamedSecrets
from tools.base.result import Artifact, Result
from tools.errors import ToolError
from tools.files.names import printable
from tools.shell.context import JobInfo
from tools.shell.environment import command_environment
from tools.shell.process import Process


class FolderContext:
    def __init__(self, root):
        self.home = root / "home"
        self.workspace = root / "workspace"
        self.home.mkdir()
        self.workspace.mkdir()
        self.call = "call0"
        self.session = "session0"
        self.folder = self.home / "sessions" / self.session
        self.shown = []
        self.off_limits = []
        self.questions = []
        self.answers = asyncio.Queue()
        self.tools = {}
        self.interruptions = 0
        self.hand_overs = []
        self.views = []
        self.read_offsets = {}
        self.is_steered = False
        self.has_undo = True
        self.secrets = NamedSecrets(None, None)
        self._numbers = itertools.count(1)
        self._jobs = {}
        self._followers = []

    async def run(self, tool, **arguments):
        """Makes a new call, as the broker would."""
        self.call = f"call{next(self._numbers)}"
        return await self.resume(tool, **arguments)

    async def resume(self, tool, **arguments):
        """Makes the latest call again, as after a restart."""
        self.tools[tool.name] = tool
        try:
            result = await tool.function(self, **tool.validate(arguments))
        except ToolError as error:
            return Result(str(error), is_error=True)
        self.views += filter(None, [result.view])
        if "read_to" in result.details:
            self.read_offsets[result.details["job"]] = result.details["read_to"]
        return result

    async def close(self):
        await asyncio.gather(*(Process(folder).stop() for folder in self.home.glob("processes/*")))
        await asyncio.gather(*self._followers)

    @property
    def jobs(self):
        return list(self._jobs.values())

    def progress(self, text):
        self.shown.append(text)

    def check_path(self, path, access):
        location = Path(os.path.realpath(self.workspace / os.path.expanduser(path)))
        if any(location.is_relative_to(folder) for folder in self.off_limits):
            raise ToolError(f"{path} is off limits.")
        return location

    async def views_of(self, location):
        return [view for view in self.views if view.path == printable(str(location))]

    @asynccontextmanager
    async def undoable(self, location, old, new, *, is_executable):
        yield self.has_undo

    async def confine(self, command, *, read_only=False):
        return list(command)

    def environment(self):
        return command_environment((), ())

    async def read_offset(self, job):
        return self.read_offsets.get(job, 0)

    def process(self, id):
        return Process(self.home / "processes" / id)

    async def start_process(self, command, timeout, secrets=()):
        process = self.process(self.call)
        await process.start(command, cwd=self.workspace, env=command_environment((), ()), timeout=timeout)
        return process

    async def start_job(self, command, timeout, secrets=()):
        job = self._jobs[self.call] = JobInfo(self.call, command)
        process = await self.start_process(command, timeout)

        async def follow():
            ended = await process.wait(lambda text: None)
            self._jobs[job.id] = JobInfo(job.id, command, ended.outcome)

        self._followers.append(asyncio.create_task(follow()))
        return job

    async def save_artifact(self, name, data, media_type):
        name = f"{next(self._numbers)}-{name}"
        (self.home / name).write_bytes(data)
        return Artifact(name=name, media_type=media_type)

    def locate(self, artifact):
        return self.home / artifact.name

    async def ask(self, text, choices=()):
        self.questions.append((text, list(choices)))
        return await self.answers.get()

    async def hand_over(self, screen, reason):
        """Waits for True or False in `answers`."""
        self.hand_overs.append((screen, reason))
        taken = await self.answers.get()
        self.interruptions += taken
        return taken

    async def step(self, tool, arguments):
        return await self.resume(self.tools[tool], **arguments)


async def until(condition, seconds=30):
    """Waits for a condition, and returns its value."""
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value
