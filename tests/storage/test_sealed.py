import cloudpickle
import pytest

from streambls.storage import StorageError, dumps, loads
from streambls.storage.sealed import Sealed


def stored_on(python, value):
    sealed = Sealed.of(cloudpickle.dumps(value), b"secret")
    return loads(dumps(sealed._replace(python=python or sealed.python)))


def test_only_bytecode_is_tied_to_the_python_that_stored_it():
    assert stored_on(None, lambda x: x + 1).open(b"secret")(1) == 2
    assert stored_on("3.13", {"mean": 2}).open(b"secret") == {"mean": 2}
    with pytest.raises(StorageError, match=r"needs Python 3\.13"):
        stored_on("3.13", lambda x: x + 1).open(b"secret")
