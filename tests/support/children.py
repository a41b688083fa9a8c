"""Scripts a parent and its sub-agents apart. Each is known by the first word of its first message."""

from collections import defaultdict, deque

from tests.support.provider import Say


class Scripts:
    def __init__(self, provider):
        self._replies = defaultdict(deque)
        self.requests = defaultdict(list)
        provider.otherwise = self._reply

    def add(self, name, *replies):
        """A reply may be a function of the request. When they run out, the agent says that it is done."""
        self._replies[name].extend(replies)

    def _reply(self, request):
        content = next(message for message in request.body["messages"] if message["role"] == "user")["content"]
        name = (content if isinstance(content, str) else content[0]["text"]).split()[0]
        self.requests[name].append(request)
        reply = self._replies[name].popleft() if self._replies[name] else Say(f"{name} is done")
        return reply(request) if callable(reply) else reply
