"""From a path to batches of events."""

import glob
import gzip
import json
import os
import re
import reprlib
import shutil
import tempfile
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from streambls_services.files.columns import FileColumn, Survey
from streambls_services.files.delimited import delimited_source
from streambls_services.files.source import FileError, Source, literal
from streambls_services.files.structured import json_source, parquet_source

_JSON = {".json", ".jsonl", ".ndjson"}
_PARQUET = {".parquet", ".pq"}
_SPREADSHEETS = {".xlsx", ".xls", ".ods"}
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_LISTED = 20


class DataFile:
    """A file that has been checked to its end. Its rows are read again, in order, as they are needed."""

    def __init__(self, path: Path, text_columns: Collection[str]) -> None:
        self._path = path
        # Removed when this object is.
        self._scratch = tempfile.TemporaryDirectory(prefix="streambls-")
        with self._one_line_errors():
            self._source = self._open()
            names = [unicodedata.normalize("NFC", name.strip()) for name in self._source.names]
            if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
                raise FileError(f"more than one column is named {repeated[0]!r}; is there one header row?")
            survey = Survey(self._source, {names.index(_find(name, names)) for name in text_columns})
            if not survey.rows:
                raise FileError("it has no data rows")
            readings = {
                name or f"column {index + 1}": reading
                for index, (name, reading) in enumerate(zip(names, survey.readings(), strict=True))
                if name or not reading.is_empty
            }
        self.rows = survey.rows
        self.columns = tuple(
            FileColumn(name, reading.kind, reading.note) for name, reading in readings.items()
        )
        self._query = (
            f"SELECT {', '.join(reading.sql for reading in readings.values())} FROM ({self._source.query})"
        )

    def find(self, name: str) -> str:
        """A column's own name, given in any letter case."""
        with self._one_line_errors():
            return _find(name, [column.name for column in self.columns])

    def spelling(self, name: str) -> str:
        """As `find`, for a name that need not be a column's."""
        with suppress(FileError):
            return self.find(name)
        return name

    def column_batches(self, size: int) -> Iterator[dict[str, Sequence[Any]]]:
        """Values ready to be JSON: None for a missing one, and times in ISO 8601."""
        with self._one_line_errors(), self._source.database.cursor() as cursor:
            cursor.execute(self._query)
            while rows := cursor.fetchmany(size):
                cells, width = list(chain.from_iterable(rows)), len(self.columns)
                yield {
                    name: _parsed(cells[place::width]) if kind == "nested" else cells[place::width]
                    for place, (name, kind, _) in enumerate(self.columns)
                }

    def batches(self, size: int) -> Iterator[list[dict[str, Any]]]:
        """The same, as a dictionary for each row."""
        for columns in self.column_batches(size):
            yield [dict(zip(columns, row, strict=False)) for row in zip(*columns.values(), strict=True)]

    def _open(self) -> Source:
        suffix = Path(self._path.name.lower().removesuffix(".gzip").removesuffix(".gz")).suffix
        if suffix in _SPREADSHEETS:
            raise FileError("it is a spreadsheet; save it as CSV")
        if self._path.exists() and not self._path.is_file():
            raise FileError("it is not a regular file, and has to be read more than once")
        # No extension is ever fetched, and one thread leaves the other cores to the model.
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 1}
        database = duckdb.connect(config=settings | {"temp_directory": self._scratch.name})
        database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        with self._path.open("rb") as file:
            is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        if suffix in _PARQUET:
            return parquet_source(database, _as_sql(self._unpacked() if is_gzipped else self._path))
        arguments = f"{_as_sql(self._path)}, compression='{'gzip' if is_gzipped else 'none'}'"
        return (json_source if suffix in _JSON else delimited_source)(database, arguments)

    def _unpacked(self) -> Path:
        """Parquet is read from its end, which gzip does not allow."""
        unpacked = Path(self._scratch.name, "unpacked.parquet")
        with gzip.open(self._path) as source, unpacked.open("wb") as target:
            shutil.copyfileobj(source, target)
        return unpacked

    @contextmanager
    def _one_line_errors(self) -> Iterator[None]:
        try:
            yield
        except (FileError, duckdb.Error, OSError, EOFError, zlib.error) as error:
            raise FileError(f"{self._path}: {_cause(error)}") from error


def read_file(path: str | os.PathLike[str], text_columns: Collection[str] = ()) -> DataFile:
    """Check a file and decide how to read each column. `text_columns` are categories whatever they hold."""
    return DataFile(Path(path), text_columns)


def _parsed(texts: list[str | None]) -> list[Any]:
    return [text and json.loads(text, parse_constant=lambda _: None) for text in texts]


def _as_sql(path: Path) -> str:
    """DuckDB would expand wildcards, and read `name=value` folders as columns."""
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning=false"


def _find(name: str, names: list[str]) -> str:
    wanted = unicodedata.normalize("NFC", name.strip())
    matches = [wanted] if wanted in names else [own for own in names if own.casefold() == wanted.casefold()]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(map(reprlib.repr, (matches or names)[:_MAX_LISTED]))
    if matches:
        raise FileError(f"{name!r} could be any of the columns {listed}")
    raise FileError(f"there is no column {name!r}; it has {listed}{', ...' * (len(names) > _MAX_LISTED)}")


def _cause(error: Exception) -> str:
    message = str(getattr(error, "strerror", None) or error)
    if "utf-8" in message.lower() and isinstance(error, duckdb.Error):
        return "it is not UTF-8 text; save it as UTF-8"
    return re.sub(r'^Invalid Input Error: | in file ".*"', "", message.partition("\n")[0])
