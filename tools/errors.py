"""The errors that end a tool's run."""


class ToolError(Exception):
    """A failure that the model can act on. Its message becomes the call's result."""


class CallSuspendedError(Exception):
    """The call waits for something that the log will show. It holds no task meanwhile, and is then run again."""
