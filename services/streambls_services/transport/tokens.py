"""Bearer tokens for SASL OAUTHBEARER."""

import base64
import json
import time
import urllib.request
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

from streambls_services.transport.errors import Misconfigured, Unavailable
from streambls_services.transport.settings import SaslSettings, reveal

UNKNOWN_LIFETIME_SECONDS = 60


class Token(NamedTuple):
    value: str
    expires_at: float


def fetch_token(sasl: SaslSettings, timeout: float) -> Token:
    if not sasl.token_url:
        return Token(reveal(None, sasl.token_file) or "", time.time() + UNKNOWN_LIFETIME_SECONDS)
    try:
        with urllib.request.urlopen(_grant_request(sasl, sasl.token_url), timeout=timeout) as response:
            grant = json.load(response)
        lifetime = float(grant.get("expires_in", UNKNOWN_LIFETIME_SECONDS))
        return Token(grant["access_token"], time.time() + lifetime)
    except HTTPError as error:
        kind = Unavailable if error.code >= 500 or error.code == 429 else Misconfigured
        raise kind(f"the OAuth endpoint gave no token: HTTP {error.code}") from None
    except (OSError, HTTPException) as error:
        raise Unavailable(f"cannot reach the OAuth endpoint: {getattr(error, 'reason', '')}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Misconfigured("token_url does not answer like an OAuth token endpoint") from None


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
