"""What `statechart serve` puts before the application: no other site's page, and the token if there is one."""

from __future__ import annotations

import base64
import contextlib
import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from statechart.integrations.asgi._problems import Rejected


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _from_another_site(headers: Headers) -> bool:
    if any(site not in ("same-origin", "none") for site in headers.getlist("sec-fetch-site")):
        return True
    # Browsers send Sec-Fetch-Site only to loopback and over TLS, and Origin not with every GET.
    pages = [*headers.getlist("origin"), *headers.getlist("referer")]
    own = rf"https?://{re.escape(headers.get('host', ''))}(/.*)?"
    return not all(re.fullmatch(own, page, re.IGNORECASE) for page in pages)


def _offered(authorization: str) -> bytes:
    """The token, as a bearer's or as the password that a browser asks its user for."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


class Doorman:
    def __init__(self, app: ASGIApp, token: str | None, host: str) -> None:
        self._app = app
        self._token = token
        self._names = {"localhost", host.lower()}

    def _is_local(self, host: str) -> bool:
        match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:]+?)\.?)(?::[0-9]*)?", host.lower())
        return match is not None and (match[2] in self._names or is_loopback(match[1] or match[2]))

    def _objection(self, headers: Headers) -> Rejected | None:
        if _from_another_site(headers):
            detail = (
                "another site's page made this request; to see the page, paste its address into a new tab"
            )
            return Rejected(403, "cross_site", detail)
        if self._token is None:
            # A site that points its own name at 127.0.0.1 is, to the browser, the same origin.
            if not all(map(self._is_local, headers.getlist("host"))):
                return Rejected(
                    403, "cross_site", "without a token, Host must be localhost or a loopback address"
                )
        elif not hmac.compare_digest(_offered(headers.get("authorization", "")), self._token.encode()):
            scheme = "Basic" if "text/html" in headers.get("accept", "") else "Bearer"
            challenge = {"WWW-Authenticate": f'{scheme} realm="statechart"'}
            return Rejected(401, "unauthenticated", "send the header Authorization: Bearer TOKEN", challenge)
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = None if scope["type"] == "lifespan" else self._objection(Headers(scope=scope))
        await (self._app if objection is None else objection.response())(scope, receive, send)
