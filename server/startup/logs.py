"""Writes the log, as text or as JSON, without secrets and without what a session says."""

import json
import logging
import re
import traceback
import warnings
from collections.abc import Iterable
from datetime import datetime

from server.settings import LogFormat, LogLevel

OWN_LOGGERS = ("server", "web", "broker", "tools")
HIDDEN = "[hidden]"
MIN_SECRET_LENGTH = 4
MAX_MESSAGE_LENGTH = 1000
PRIVATE_PARTS_OF_ADDRESSES = re.compile(r"(?<=://)[^\s/]+(?=@)|(?<=\?)[^\s=?]+=\S*")


class Formatter(logging.Formatter):
    def __init__(self, format: LogFormat, secrets: Iterable[str], *, quotes_errors: bool) -> None:
        super().__init__()
        self._format = format
        self._secrets = sorted({each for each in secrets if len(each) >= MIN_SECRET_LENGTH}, key=len, reverse=True)
        self._quotes_errors = quotes_errors

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="milliseconds")
        # Libraries put the data that they stumbled over on further lines.
        message = self._redact(record.getMessage().partition("\n")[0])[:MAX_MESSAGE_LENGTH]
        error = record.exc_info[1] if record.exc_info else None
        trace = "\n".join(map(self._redact, self._trace(error).splitlines())) if error else ""
        if self._format == "json":
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps(line | ({"traceback": trace} if trace else {}))
        return f"{time} {record.levelname} {record.name}: {message}\n{trace}".rstrip()

    def _trace(self, error: BaseException) -> str:
        """Formats a traceback. Except when debugging it omits the error's message, which may quote a prompt."""
        if self._quotes_errors:
            return "".join(traceback.format_exception(error))
        return _traceback_without_messages(error)

    def _redact(self, line: str) -> str:
        for secret in self._secrets:
            line = line.replace(secret, HIDDEN)
        return "".join(filter(str.isprintable, PRIVATE_PARTS_OF_ADDRESSES.sub(HIDDEN, line)))


def configure(level: LogLevel, format: LogFormat, secrets: Iterable[str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(format, secrets, quotes_errors=level == "debug"))
    # Below `warning`, libraries log whole requests.
    logging.basicConfig(handlers=[handler], level=logging.ERROR if level == "error" else logging.WARNING)
    logging.captureWarnings(True)
    # FastAPI gives a body its parameter's name and hides this warning, but not for a model that is built on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value .* has no effect")
    for name in OWN_LOGGERS:
        logging.getLogger(name).setLevel(level.upper())


def _traceback_without_messages(error: BaseException, depth: int = 4) -> str:
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
    earlier = "".join(_traceback_without_messages(each, depth - 1) for each in inner[:3] if each and depth)
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{earlier}Traceback (most recent call last):\n{frames}{type(error).__qualname__}\n"
