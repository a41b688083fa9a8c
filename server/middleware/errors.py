"""Turns every error into a response: JSON for programs and htmx, a page for a person who followed a link."""

import errno
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, Response

from broker.errors import (
    ConflictError,
    ForbiddenError,
    MachineAwayError,
    NotFoundError,
    RequestError,
    StoreUnavailableError,
    TooLargeError,
)
from server.middleware.limits import TooManySocketsError
from tools.common.text import valid
from web.site import Site
from web.templating import render

log = logging.getLogger(__name__)

MESSAGE_LENGTH = 600
STATUSES = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    TooLargeError: 413,
    TooManySocketsError: 429,
    StoreUnavailableError: 503,
    MachineAwayError: 503,
}
HTTP_CODES = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    413: "too_large",
    429: "throttled",
}
EXPECTED = (RequestError, HTTPException, RequestValidationError, WebSocketRequestValidationError)


@dataclass(frozen=True)
class ErrorReport:
    status: int
    code: str
    message: str
    headers: Mapping[str, str] | None = None

    @property
    def safe_message(self) -> str:
        """Returns the message as short, valid text. It may quote the request, which need be neither."""
        return valid(self.message[:MESSAGE_LENGTH])

    def response(self, connection: HTTPConnection, site: Site) -> Response:
        if wants_json(connection) and not (self.status == 404 and _is_followed_link(connection)):
            return JSONResponse({"error": {"code": self.code, "message": self.safe_message}}, self.status, self.headers)
        is_guest = connection.scope["path"].removeprefix(site.base).startswith("/shared/")
        page = render("error.html", site, status=self.status, message=self.safe_message, is_guest=is_guest)
        return HTMLResponse(page, self.status, self.headers)


def wants_json(connection: HTTPConnection) -> bool:
    path: str = connection.scope["path"]
    is_for_programs = (
        path.startswith(("/api/", "/hooks/")) or path == "/metrics" or connection.scope["type"] == "websocket"
    )
    return is_for_programs or "hx-request" in connection.headers


def _is_followed_link(connection: HTTPConnection) -> bool:
    """Says whether a signed-in browser is opening this address in a tab, as it does for a link to a file."""
    is_signed_in = getattr(connection.state, "device", None) is not None
    headers = connection.headers
    return is_signed_in and "text/html" in headers.get("accept", "") and "hx-request" not in headers


def report_error(error: Exception) -> ErrorReport:
    """Returns the status, code and message for an error, and logs an unexpected one."""
    match error:
        case RequestError():
            status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 400)
            return ErrorReport(status, error.code, error.message, {"Retry-After": "1"} if status == 503 else None)
        case RequestValidationError() if isinstance(error.body, bytes):
            return ErrorReport(415, "invalid", "Send the body as JSON, with `Content-Type: application/json`.")
        case RequestValidationError() | WebSocketRequestValidationError() | ValidationError():
            return ErrorReport(422, "invalid", _describe(error.errors()))
        case HTTPException(status_code=404, detail="Not Found"):
            return ErrorReport(404, "not_found", "There is nothing at this address.")
        case HTTPException(status_code=405):
            return ErrorReport(405, "method_not_allowed", "This address does not take that method.", error.headers)
        case HTTPException():
            code = HTTP_CODES.get(error.status_code, "refused")
            return ErrorReport(error.status_code, code, error.detail, error.headers)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return report_error(StoreUnavailableError("The disk is full. Free some space and try again."))
    log.error("A request failed.", exc_info=error)
    return ErrorReport(500, "internal", "Moorage met an unexpected error. The server's log has the details.")


def _describe(errors: Sequence[Any]) -> str:
    error = errors[0]
    if error["type"] == "json_invalid":
        return "The body is not valid JSON."
    if error["type"] == "union_tag_invalid":
        return f"type: It should be one of {error['ctx']['expected_tags']}."
    if error["type"] == "union_tag_not_found":
        return "type: Field required."
    field = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "command")
    return f"{field[:60]}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
