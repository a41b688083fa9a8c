"""Finds out where an MCP server's users sign in, and what to ask for there. Import it only when needed."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from mcp.client.auth import utils as sdk
from mcp.shared.auth_utils import check_resource_allowed
from pydantic import BaseModel, ValidationError

from broker.mcp.oauth import Authority, McpRegistration
from broker.models.oauth.endpoint import OAuthError, call
from broker.models.providers.urls import is_private
from tools.common import addresses
from tools.common.json_file import explain
from tools.extensions.mcp.credentials import TOO_NARROW


class Resource(BaseModel, defer_build=True):
    """An MCP server's metadata, in the names of RFC 9728."""

    resource: str
    authorization_servers: list[str] | None = None
    scopes_supported: list[str] | None = None


async def discover(
    url: str, challenge: str, chosen_scopes: Sequence[str], held_scopes: Sequence[str]
) -> McpRegistration:
    """Returns a registration that has no client yet. `challenge` is the server's `WWW-Authenticate` header."""
    _require_safe(url, url)
    try:
        resource = await _resource(url, challenge)
        authority = await _authority(url, next(iter(resource.authorization_servers or ()), None))
    except ValidationError as error:
        raise OAuthError(f"The server's description of its sign-in is not valid: {explain(error)}.") from None
    except ValueError:
        raise OAuthError("The server's description of its sign-in has an address that is not valid.") from None
    asked = _parameter(challenge, "scope").split()
    if _parameter(challenge, "error") == TOO_NARROW:
        scopes = [*held_scopes, *chosen_scopes, *asked]
    else:
        scopes = [*(chosen_scopes or asked or resource.scopes_supported or ())]
    # Many services give no refresh token without it. On its own, it would displace a service's default scopes.
    if scopes and "offline_access" in (authority.scopes_supported or ()):
        scopes.append("offline_access")
    return McpRegistration(authority=authority, resource=resource.resource, scopes=tuple(dict.fromkeys(scopes)))


async def _resource(url: str, challenge: str) -> Resource:
    own = addresses.origin(url) + urlsplit(url).path
    places = sdk.build_protected_resource_metadata_discovery_urls(_parameter(challenge, "resource_metadata"), own)
    found = await _first_document(url, places, "resource")
    if found is None:
        return Resource(resource=own)
    resource = Resource.model_validate(found)
    # Otherwise one server could have the person sign in to another, and be sent that one's token.
    if not check_resource_allowed(own, resource.resource):
        raise OAuthError("The server asks for a sign-in that is meant for another address than its own.")
    return resource


async def _authority(url: str, issuer: str | None) -> Authority:
    site = addresses.origin(url)
    places = sdk.build_oauth_authorization_server_metadata_discovery_urls(issuer or site, site)
    found = await _first_document(url, places, "token_endpoint")
    if found is None:
        raise OAuthError(f"{urlsplit(issuer or site).netloc} describes no sign-in. It may need a key in a header.")
    authority = Authority.model_validate(found)
    if issuer and not sdk.issuers_match(authority.issuer, issuer):
        raise OAuthError("The sign-in service calls itself by another address than the server does.")
    if "S256" not in (authority.code_challenge_methods_supported or ["S256"]):
        raise OAuthError("The sign-in service does not support PKCE with S256.")
    optional = filter(None, (authority.registration_endpoint, authority.revocation_endpoint))
    for endpoint in (authority.authorization_endpoint, authority.token_endpoint, *optional):
        _require_safe(endpoint, url)
    return authority


async def _first_document(url: str, places: Sequence[str], field: str) -> dict[str, Any] | None:
    """Returns the first document that has the field. Many sites answer an unknown path with their home page."""
    for place in dict.fromkeys(places):
        _require_safe(place, url)
        try:
            if field in (document := await call(place)):
                return document
        except OAuthError as error:
            if error.is_transient:
                raise
    return None


def _require_safe(address: str, server: str) -> None:
    """Allows plain HTTP only inside a private network, and only for a server that is there itself."""
    parsed = addresses.parse(address)
    scheme = parsed and parsed.scheme
    if not (scheme == "https" or (scheme == "http" and is_private(addresses.origin(address)) and is_private(server))):
        raise OAuthError(f"A sign-in needs HTTPS, which {addresses.origin(address)} does not use.")


def _parameter(challenge: str, name: str) -> str:
    found = re.search(rf'(?:^|[\s,]){name}\s*=\s*(?:"([^"]*)"|([^\s,]+))', challenge)
    return (found[1] or found[2] or "") if found else ""
