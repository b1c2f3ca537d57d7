"""The HTTP interface, as an ASGI application. A framework would cost more than the model does."""

import asyncio
import hmac
import logging
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streambls_services.records.dead_letters import Rejection
from streambls_services.scoring.metrics import ScorerMetrics
from streambls_services.scoring.openapi import MAX_BODY_BYTES, MAX_EVENTS, describe
from streambls_services.scoring.scorer import Refusal, Scorer

log = logging.getLogger(__name__)

BODY_SECONDS = 10

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]

_encode = msgspec.json.Encoder().encode
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_TOO_LARGE = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body is over {MAX_BODY_BYTES:,} bytes"
_EXTRA_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 413: [(b"connection", b"close")]}


class Response(NamedTuple):
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"


class App:
    """The token guards predictions. Probes, metrics and the description are open, as a worker's are."""

    def __init__(self, scorer: Scorer, metrics: ScorerMetrics, token: str | None = None) -> None:
        self._scorer, self._metrics = scorer, metrics
        self._token = token.encode() if token else None
        self._pages: dict[str, Callable[[], Response]] = {
            "/healthz": lambda: _probe(metrics.unhealthy_reason),
            "/readyz": lambda: _probe(metrics.unready_reason),
            "/metrics": lambda: Response(
                generate_latest(metrics.registry), 200, CONTENT_TYPE_PLAIN_0_0_4.encode()
            ),
            "/openapi.json": lambda: Response(_encode(describe())),
        }

    async def __call__(
        self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]
    ) -> None:
        began, path = time.perf_counter(), scope["path"]
        allowed = "POST" if path == "/predict" else "GET"
        try:
            if path != "/predict" and path not in self._pages:
                raise Refusal(HTTPStatus.NOT_FOUND, f"try /predict, {', '.join(self._pages)}")
            if scope["method"] != allowed:
                raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"use {allowed}")
            response = await self._predict(scope, receive) if path == "/predict" else self._pages[path]()
        except Refusal as refusal:
            response = Response(_encode(refusal.body), refusal.status.value)
        except Exception:
            log.exception("a request failed")
            response = Response(_encode({"error": "the scorer failed; its log says why"}), 500)
        body, status, content_type = response
        headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
        headers += [(b"allow", allowed.encode())] if status == 405 else _EXTRA_HEADERS.get(status, ())
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        if path == "/predict":
            self._metrics.observe_request(status, time.perf_counter() - began)

    async def _predict(self, scope: Message, receive: Receive) -> Response:
        headers = dict(scope["headers"])
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                raise Refusal(HTTPStatus.UNAUTHORIZED, "send the header Authorization: Bearer TOKEN")
        key, partition = _read_query(scope["query_string"])
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise Refusal(*_TOO_LARGE)
        body = await _read_body(receive)
        is_list = body.lstrip().startswith(b"[")
        events = _split(body) if is_list else [body]
        answers = await self._scorer.score(events, key, partition) if events else []
        for index, answer in enumerate(answers):
            if isinstance(answer, Rejection):
                status = {"malformed": 400, "limit": 413}.get(answer.cause, 422)
                raise Refusal(HTTPStatus(status), answer.reason, index=index if is_list else None)
        self._metrics.events += len(answers)
        return Response(_encode(answers if is_list else answers[0]))


def _read_query(query: bytes) -> tuple[bytes | None, int | None]:
    if not query:
        return None, None
    # A key is any bytes, and Latin-1 keeps each as it is.
    given = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1"))
    key, partition = given.pop("key", None), given.pop("partition", None)
    for name in given:
        raise Refusal(HTTPStatus.BAD_REQUEST, "the only parameters are key and partition", field=name[:100])
    if partition is not None and not (partition.isdecimal() and len(partition) < 10):
        raise Refusal(HTTPStatus.BAD_REQUEST, "partition must be a partition's number", field="partition")
    return None if key is None else key.encode("latin-1"), None if partition is None else int(partition)


async def _read_body(receive: Receive) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while True:
                message = await receive()
                body += message.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise Refusal(*_TOO_LARGE)
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_SECONDS} s") from None


def _split(body: bytes) -> list[bytes]:
    try:
        events = _split_list(body)
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
    except RecursionError:
        raise Refusal(HTTPStatus.BAD_REQUEST, "the body is nested too deeply") from None
    if len(events) > MAX_EVENTS:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the list has more than {MAX_EVENTS:,} events")
    return list(map(bytes, events))


def _probe(problem: str | None) -> Response:
    text = f"{problem or 'ok'}\n".encode(errors="replace")
    return Response(text, 200 if problem is None else 503, b"text/plain; charset=utf-8")
