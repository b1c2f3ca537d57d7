"""State that needs pickle. Loading leaves it as bytes, and only the holder of its secret can open it."""

import hmac
import pickle
from typing import Any, NamedTuple

from streambls.storage.registry import StorageError, stored


@stored("sealed")
class Sealed(NamedTuple):
    pickled: bytes
    signature: bytes

    @classmethod
    def of(cls, pickled: bytes, secret: bytes) -> Sealed:
        return cls(pickled, hmac.digest(secret, pickled, "sha256"))

    def open(self, secret: bytes) -> Any:
        if not hmac.compare_digest(self.signature, Sealed.of(self.pickled, secret).signature):
            raise StorageError("the stored model was not signed with this secret, so it is not opened")
        return pickle.loads(self.pickled)
