"""Which worker runs which files, and when."""

from xdist.scheduler import LoadFileScheduling

# One worker runs all that is in a group, so that only that one pays for what they need.
GROUPS = {
    "litellm": ("tests/broker/models/", "tests/broker/agent/test_messages.py", "tests/broker/agent/test_call_forms.py"),
    "postgresql": ("tests/broker/store/", "tests/crash/test_storm.py"),
}
# Long files go first, so that no worker is left alone at the end. Those that mostly wait run beside mypy.
FIRST = (
    "tests/crash/test_storm.py",
    "tests/server/notifications/test_notifier.py",
    *GROUPS["litellm"],
    "tests/tools/desktop/",
    "tests/e2e/",
    "tests/tools/browser/",
    "tests/tools/web/",
    "tests/crash/",
    "tests/server/",
)


class Schedule(LoadFileScheduling):
    def _split_scope(self, nodeid):
        groups = (name for name, paths in GROUPS.items() if nodeid.startswith(paths))
        return next(groups, None) or nodeid.partition("::")[0]


def place(item):
    return next((place for place, path in enumerate(FIRST) if item.nodeid.startswith(path)), len(FIRST))
