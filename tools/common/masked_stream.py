"""Replaces secrets in bytes that arrive in pieces. A command's supervisor uses it, so it imports nothing."""

LONGEST_RELEASED = 4


class MaskedStream:
    """Holds back an end that may be the start of a secret, until the next piece shows whether it is."""

    def __init__(self, replacements: list[tuple[bytes, bytes]]) -> None:
        """`replacements` pairs each spelling of a secret with its placeholder, the longest spelling first."""
        self._replacements = replacements
        self._held = b""
        self._released = b""

    @property
    def can_release(self) -> bool:
        return len(self._released) < len(self._held) <= LONGEST_RELEASED

    def feed(self, data: bytes) -> bytes:
        """Takes the next piece, and returns what is safe to pass on."""
        if not self._replacements:
            return data
        data = self._held + data
        end = self._safe_end(data)
        self._held = data[end:]
        return self._masked(data[:end])

    def release(self) -> bytes:
        """Returns the few bytes that are held by chance, as at the end of a prompt. A secret's rest is still masked."""
        if not self.can_release:
            return b""
        new, self._released = self._held[len(self._released) :], self._held
        return new

    def finish(self) -> bytes:
        """Returns what is still held when the stream ends."""
        rest, self._held = self._held, b""
        return self._masked(rest)

    def _masked(self, data: bytes) -> bytes:
        released, self._released = self._released[: len(data)], self._released[len(data) :]
        for spelling, placeholder in self._replacements:
            data = data.replace(spelling, placeholder)
        return data.removeprefix(released)

    def _safe_end(self, data: bytes) -> int:
        """Returns where an unfinished secret may start, but no place inside a whole one."""
        end, view = len(data), memoryview(data)
        for spelling, _ in self._replacements:
            start = data.find(spelling[0], max(0, len(data) - len(spelling) + 1), end)
            while start >= 0 and not spelling.startswith(view[start:]):
                start = data.find(spelling[0], start + 1, end)
            end = end if start < 0 else start
        for spelling, _ in self._replacements:
            start = data.find(spelling, max(0, end - len(spelling) + 1), end + len(spelling) - 1)
            if start >= 0:
                return start + len(spelling)
        return end
