"""Starts a session's shell commands, and follows the background ones to their end."""

from pathlib import Path

from broker import events as e
from broker.agent.agent import Agent
from tools.result import RESULT_BYTES, ToolError
from tools.shell.environment import command_environment
from tools.shell.process import Process

MAX_RUNNING_JOBS = 32
TOO_MANY_JOBS = f"{MAX_RUNNING_JOBS} jobs are running already. Stop one first."
NEWS_BYTES = 4000


async def launch(agent: Agent, id: str, command: str, timeout: float | None) -> Process:
    """Every command of a session starts here. Starting one a second time does nothing."""
    process = agent.folder.process(id)
    env = command_environment(agent.services.catalogue.key_variables, agent.services.secrets)
    await process.start(command, cwd=Path(agent.state.workspace), env=env, timeout=timeout)
    return process


async def follow(agent: Agent, job: e.JobStarted) -> None:
    try:
        process = await launch(agent, job.job, job.command, job.timeout)
    except (OSError, ToolError) as error:
        await agent.journal.append(e.JobEnded(job=job.job, outcome="not started", output=str(error), is_error=True))
        return
    by_person = job.by == "person"
    end = await process.wait(lambda text: agent.journal.live.output(job.job, text))
    output = await process.output(RESULT_BYTES if by_person else NEWS_BYTES)
    await agent.journal.append(
        e.JobEnded(
            job=job.job, outcome=end.outcome, output=output, is_error=end.failed, stopped=end.reason == "stopped"
        )
    )
