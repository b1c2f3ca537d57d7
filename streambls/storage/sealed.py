"""State that needs pickle. Loading leaves it as bytes, and only the holder of its secret can open it."""

import hmac
import pickle
import sysconfig
from typing import Any, NamedTuple

from streambls.storage.registry import StorageError, stored


@stored("sealed")
class Sealed(NamedTuple):
    pickled: bytes
    signature: bytes
    python: str = "3.14"

    @classmethod
    def of(cls, pickled: bytes, secret: bytes) -> Sealed:
        return cls(pickled, hmac.digest(secret, pickled, "sha256"), sysconfig.get_python_version())

    def open(self, secret: bytes) -> Any:
        if not hmac.compare_digest(self.signature, Sealed.of(self.pickled, secret).signature):
            raise StorageError("the stored model was not signed with this secret, so it is not opened")
        # Lambdas and local classes are pickled as bytecode, on which another Python would crash.
        if self.python != sysconfig.get_python_version() and b"CodeType" in self.pickled:
            raise StorageError(
                f"the stored model holds a lambda or local code, so it needs Python {self.python}"
            )
        return pickle.loads(self.pickled)
