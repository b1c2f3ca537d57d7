"""Bearer tokens for SASL OAUTHBEARER."""

import base64
import json
import threading
import time
import urllib.request
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

from streambls_services.settings.connection import SaslSettings, reveal
from streambls_services.transport.errors import Misconfigured, TransportError, Unavailable

UNKNOWN_LIFETIME_SECONDS = 60
# As a share of its lifetime. The clients log in again after 80 to 95 %, and must then get a new token.
RENEW_AFTER = 0.75
RETRY_SECONDS = 1


class Token(NamedTuple):
    value: str
    expires_at: float


class Tokens:
    """One token for all of a process's connections, renewed near its expiry."""

    def __init__(self, sasl: SaslSettings, timeout: float) -> None:
        self._sasl, self._timeout = sasl, timeout
        self._lock = threading.Lock()
        self._token = Token("", 0.0)
        self._renew_at = 0.0
        self._failure: TransportError = Unavailable("the OAuth endpoint gave a token that has expired")

    def current(self) -> Token:
        if not self._sasl.token_url:
            value = reveal(None, self._sasl.token_file) or ""
            return Token(value, time.time() + min(_lifetime_of(value), UNKNOWN_LIFETIME_SECONDS))
        # While one thread waits for the endpoint, the others go on with the token that is still good.
        if self._lock.acquire(blocking=time.time() >= self._token.expires_at):
            try:
                if time.time() >= self._renew_at:
                    self._renew(self._sasl.token_url)
            finally:
                self._lock.release()
        if time.time() >= self._token.expires_at:
            raise type(self._failure)(str(self._failure))
        return self._token

    def _renew(self, url: str) -> None:
        try:
            self._token = _fetch(self._sasl, url, self._timeout)
            self._renew_at = time.time() + RENEW_AFTER * (self._token.expires_at - time.time())
        except TransportError as failure:
            self._failure, self._renew_at = failure, time.time() + RETRY_SECONDS


def _fetch(sasl: SaslSettings, url: str, timeout: float) -> Token:
    asked_at = time.time()
    try:
        with urllib.request.urlopen(_grant_request(sasl, url), timeout=timeout) as response:
            grant = json.load(response)
        value = grant["access_token"]
        return Token(value, asked_at + float(grant.get("expires_in") or _lifetime_of(value)))
    except HTTPError as error:
        kind = Unavailable if error.code >= 500 or error.code in (408, 429) else Misconfigured
        raise kind(f"the OAuth endpoint gave no token: HTTP {error.code}") from None
    except (OSError, HTTPException) as error:
        raise Unavailable(f"cannot reach the OAuth endpoint: {getattr(error, 'reason', '')}") from None
    except ValueError, KeyError, TypeError, AttributeError:
        raise Misconfigured("token_url does not answer like an OAuth token endpoint") from None


def _lifetime_of(token: str) -> float:
    """What is left of it, if the token is a JWT. One that has expired is left for the broker to refuse."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return max(float(claims["exp"]) - time.time(), RETRY_SECONDS)
    except ValueError, LookupError, TypeError:
        return UNKNOWN_LIFETIME_SECONDS


def _grant_request(sasl: SaslSettings, url: str) -> urllib.request.Request:
    form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
    request = urllib.request.Request(url, urlencode(form).encode())
    secret = reveal(sasl.password, sasl.password_file)
    add_login(request, quote_plus(sasl.username or ""), quote_plus(secret or ""))
    return request


def add_login(request: urllib.request.Request, username: str, password: str) -> None:
    """HTTP basic authentication, which a redirect does not carry to another host."""
    login = base64.b64encode(f"{username}:{password}".encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {login}")
