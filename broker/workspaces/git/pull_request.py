"""Opens a pull request with `gh`. It runs outside any repository, so it reads no setting of one. It blocks."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from broker.workspaces.git import process
from broker.workspaces.git.isolated import Checkout, outside_environment
from broker.workspaces.git.status import remote_addresses
from tools.common.git import GitError

SIGN_IN_SECONDS = 10
ADDRESS = re.compile(
    r"(?:\w+://)?(?:[^/@]+@)?(?P<host>\w[\w.-]*)(?::\d+(?=/))?[:/](?P<owner>\w[\w.-]*)/(?P<name>[\w.-]+?)(?:\.git)?/?"
)
PULL_REQUEST = re.compile(r"https?://\S+/pull/\d+")
FOR_ANY_HOST = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@dataclass(frozen=True)
class GitHubProject:
    host: str
    repository: str
    """The owner and the name of the one that gets the pull request."""
    fork_owner: str | None = None

    @classmethod
    def of(cls, checkout: Checkout, remote: str) -> "GitHubProject | None":
        """Returns a remote's project if `gh` is signed in to its host. That of a fork is the remote `upstream`."""
        addresses = remote_addresses(checkout)
        own, upstream = (ADDRESS.fullmatch(addresses.get(name, "")) for name in (remote, "upstream"))
        if own is None:
            return None
        main = upstream if upstream and upstream["host"] == own["host"] else own
        fork_owner = own["owner"] if own["owner"] != main["owner"] else None
        project = cls(own["host"].lower(), f"{main['owner']}/{main['name']}", fork_owner)
        try:
            project._gh("auth", "token", f"--hostname={project.host}", seconds=SIGN_IN_SECONDS).check()
        except GitError:
            return None
        return project

    def open_pull_request(self, branch: str, base: str, title: str, body: str) -> str:
        """Returns the address of the new pull request, or of the one that the branch has already. Raises GitError."""
        head = f"{self.fork_owner}:{branch}" if self.fork_owner else branch
        places = (f"--repo={self.host}/{self.repository}", f"--head={head}", f"--base={base}")
        ended = self._gh("pr", "create", *places, f"--title={title}", "--body-file=-", input=body.encode())
        answer = ended.messages if "already exists" in ended.messages else ended.check().decode(errors="replace")
        if found := PULL_REQUEST.search(answer):
            return found[0]
        raise GitError("gh did not say where the pull request is.")

    def _gh(self, *arguments: str, input: bytes = b"", seconds: float = process.SECONDS) -> process.FinishedProgram:
        environment = outside_environment() | {"GH_NO_UPDATE_NOTIFIER": "1"}
        if environment.get("GH_HOST") != self.host:  # The agent may have chosen the host.
            environment = {name: value for name, value in environment.items() if name not in FOR_ANY_HOST}
        program = shutil.which("gh", path=environment["PATH"])
        if program is None:
            raise GitError("gh is not installed on the server")
        return process.run([program, *arguments], Path("/"), environment, input=input, seconds=seconds)
