"""Changes files during the storm and takes the changes back, and checks the disk after each step."""

from tests.crash.audit import calls_in
from tests.crash.regular import Regular
from tests.support.provider import Call
from tests.support.server import data_of
from tools.common.durable import TEMP_PREFIX

PATHS = ("a.txt", "b.txt", "c.txt", "src/d.txt", "src/e.txt", "src/deep/f.txt")


class Reviser(Regular):
    prompt = "Revise the files"

    def __init__(self, app, dice):
        super().__init__(app, app.root / "drafts", dice)
        self.files = self.read_files()
        self.branch = []  # The seq of each prompt that has not been rewound, and the files before it.
        self.intended = {}  # By a call's arguments: the file, and what it becomes.

    def step(self):
        before = self.files
        events = self.turn(lambda mark: [self.call(path, mark) for path in self.dice.sample(PATHS, 3)])
        self.check_turn(events)
        self.branch.append((next(event["seq"] for event in events if event["type"] == "user_message"), before))
        changed = [path for path in PATHS if self.files.get(path) != before.get(path)]
        if changed and self.dice.random() < 0.3:
            self.revert_and_undo(self.dice.choice(changed))
        elif changed:
            self.rewind(self.dice.choice([1, 1, 2, 3]))

    def call(self, path, mark):
        """A command syncs what it writes, since only its own program can."""
        old, new = self.files.get(path), f"{path} {mark}\nEND\n"
        options = [
            (Call("write", path=path, content=new), new),
            (Call("bash", command=f"mkdir -p src/deep; printf '{new}' > {path}; sync {path} src/deep src ."), new),
        ]
        if old and "END" in old:
            edits = [{"oldText": "END", "newText": f"{mark}\nEND"}]
            options += [
                (Call("edit", path=path, edits=edits), old.replace("END", f"{mark}\nEND")),
                (Call("bash", command=f"rm {path}; sync $(dirname {path}) # {mark}"), None),
            ]
        call, content = self.dice.choice(options)
        self.intended[str(call.arguments)] = path, content
        return call

    def check_turn(self, events):
        """A change that was reported is there. One that was cut short is whole or absent, unless a command made it."""
        calls, found, expected = calls_in(events), self.read_files(), dict(self.files)
        for result in data_of("tool_result", events):
            call = calls[result["call"]]
            path, content = self.intended[str(call["arguments"])]
            if not result["is_error"] or found.get(path) == content:
                expected[path] = content
            elif call["name"] == "bash":
                expected[path] = found.get(path)
        self.expect(expected, events)

    def rewind(self, turns):
        branch, files = self.branch, self.files
        seq, earlier = branch[-turns:][0]
        self.branch = branch[:-turns]
        if earlier == files:
            self.send("rewind", until="rewound", seq=seq)
            return
        rewound = self.take_back("rewind", earlier, seq=seq, files=True)
        if self.dice.random() < 0.7:
            self.take_back("rewind", files, seq=rewound, files=True)
            self.branch = branch

    def revert_and_undo(self, path):
        (seq, earlier), files = self.branch[-1], self.files
        reverted = self.take_back("revert", files | {path: earlier.get(path)}, seq=seq, path=path)
        self.take_back("revert", files, seq=reverted, path=path)

    def take_back(self, type, expected, **fields):
        """Returns the seq by which this can be undone in turn."""
        events = self.send(type, until="restored", **fields)
        (begun,) = (event for event in events if event["type"] in ("rewound", "reverted"))
        (restored,) = data_of("restored", events)
        if restored["error"] or restored["note"] or restored["skipped"]:
            self.violations.append(f"the {type} at {begun['seq']} did not restore all: {restored}")
        self.expect(expected, events)
        self.counts[f"{type}s"] += 1
        return begun["seq"]

    def expect(self, expected, events):
        self.files = self.read_files()
        for path in {*expected, *self.files}:
            if (found := self.files.get(path)) != (wanted := expected.get(path)):
                self.violations.append(f"after event {events[-1]['seq']}, {path} holds {found!r}, not {wanted!r}")

    def final_checks(self):
        return ["the files changed after the last step"] * (self.read_files() != self.files)

    def read_files(self):
        paths = (path for path in self.workspace.rglob("*") if path.is_file() and not path.is_symlink())
        kept = (path for path in paths if not path.name.startswith(TEMP_PREFIX))
        return {str(path.relative_to(self.workspace)): path.read_text() for path in kept}
