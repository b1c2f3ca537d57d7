"""The calls that we make to a Schema Registry."""

import json
import ssl
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from uuid import UUID

from streambls_services.errors import UserError
from streambls_services.records.codec import TryAgainLater
from streambls_services.settings.connection import reveal
from streambls_services.settings.formats import RegistrySettings
from streambls_services.transport.tokens import add_login

TIMEOUT_SECONDS = 5
# By its first byte: a frame is a zero and a number, or a one and a GUID.
FRAME_SIZES = {b"\0": 5, b"\1": 17}
# The registry's own codes for a missing subject, version or schema. A bare 404 is a wrong address.
_NOT_FOUND = range(40401, 40500)


class Schema(NamedTuple):
    name: str  # its id, or the name under which another schema refers to it
    kind: str
    text: str
    references: tuple[Schema, ...]

    def with_references(self) -> list[Schema]:
        """Each once, and after all that it refers to."""
        referred = (each for reference in self.references for each in reference.with_references())
        return [*dict.fromkeys(referred), self]


class Registry:
    """An outage raises TryAgainLater, and a refusal of the service UserError. Neither blames a record."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._url = (settings.url or "").rstrip("/")
        self._username = settings.username
        self._password = reveal(settings.password, settings.password_file)
        self._tls = ssl.create_default_context(cafile=settings.ca_file)

    def schema(self, frame: bytes) -> Schema:
        """The schema that the start of a record names. Raises ValueError if it names none."""
        if len(frame) < FRAME_SIZES[frame[:1]]:
            raise ValueError("the record is too short to hold a schema id")
        if frame[0]:
            guid = str(UUID(bytes=frame[1:]))
            return self._fetch(guid, f"/schemas/guids/{guid}", {})
        if (number := int.from_bytes(frame[1:], signed=True)) < 0:
            raise ValueError("the record starts with a zero byte, but with no schema id")
        return self._fetch(str(number), f"/schemas/ids/{number}", {})

    def register(self, subject: str, schema: object) -> bytes:
        """The start of records with this schema.

        It looks first, so that a service which may not write to the registry can use a schema put there.
        """
        path, body = f"/subjects/{quote(subject, safe='')}", {"schema": json.dumps(schema)}
        try:
            answer = self._call(path, "id", body)
        except UserError:
            answer = self._call(f"{path}/versions", "id", body)
        return b"\0" + int(answer["id"]).to_bytes(4)

    def _fetch(self, name: str, path: str, query: dict[str, str]) -> Schema:
        entry = self._call(f"{path}?{urlencode(query)}".rstrip("?"), "schema")
        kind = entry.get("schemaType") or "AVRO"
        if kind == "PROTOBUF" and "format" not in query:
            # Otherwise it is the text of a .proto file, which only Protobuf's compiler reads.
            return self._fetch(name, path, query | {"format": "serialized"})
        references = tuple(
            self._fetch(
                each["name"],
                f"/subjects/{quote(each['subject'], safe='')}/versions/{each['version']}",
                query | {"deleted": "true"},
            )
            for each in entry.get("references") or ()
        )
        return Schema(name, kind, entry["schema"], references)

    def _call(self, path: str, wanted: str, body: object = None) -> dict[str, Any]:
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, headers)
        if self._username:
            add_login(request, self._username, self._password or "")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS, context=self._tls) as response:
                answer = _read_object(response)
        except HTTPError as error:
            raise self._explain(error, path, is_look_up=body is None) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            kind = UserError if isinstance(cause, ssl.SSLCertVerificationError) else TryAgainLater
            raise kind(f"cannot reach the registry {self._url}: {cause}") from None
        if wanted not in answer:
            raise TryAgainLater(f"{self._url} does not answer like a Schema Registry")
        return answer

    def _explain(self, error: HTTPError, path: str, is_look_up: bool) -> Exception:
        answer = _read_object(error)
        # A record's bytes choose what is looked up, so a request that is wrong in itself is its fault.
        # An older registry knows no GUIDs.
        is_absent = answer.get("error_code") in _NOT_FOUND or (error.code == 404 and "/guids/" in path)
        if is_look_up and (is_absent or error.code in (400, 422)):
            wanted = path.partition("?")[0].removeprefix("/schemas/ids/").removeprefix("/schemas/guids/")
            return ValueError(f"the registry has no schema {wanted}")
        kind = TryAgainLater if error.code >= 500 or error.code in (408, 429) else UserError
        cause = str(answer.get("message", error.reason))[:300]
        return kind(f"the registry {self._url} answered {path} with HTTP {error.code}: {cause}")


def _read_object(response: Any) -> dict[str, Any]:
    try:
        answer = json.load(response)
    except ValueError, OSError, HTTPException:
        return {}
    return answer if isinstance(answer, dict) else {}
