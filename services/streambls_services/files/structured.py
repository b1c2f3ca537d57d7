"""JSON Lines and Parquet, which name their own columns."""

from duckdb import DuckDBPyConnection

from streambls_services.files.source import MAX_COLUMNS, FileError, Source, literal

_NESTED = {"struct", "list", "array", "map"}
_NUMERIC = {"double", "bigint", "integer", "smallint", "tinyint", "uinteger", "usmallint", "utinyint"}


def json_source(database: DuckDBPyConnection, file: str) -> Source:
    # DuckDB's own typing would rewrite times and codes, so the values come out as text.
    objects = f"SELECT row_number() OVER () AS row, json FROM read_json_objects({file}, format='auto')"
    keys = f"""
        SELECT row, CASE WHEN json_type(json) = 'OBJECT' THEN json_keys(json)
            ELSE error(format('data row {{:,}} is not a JSON object', row)) END AS keys
        FROM ({objects})"""
    layouts = f"SELECT keys, min(row) AS row FROM ({keys}) GROUP BY keys"
    in_order = f"""
        SELECT key
        FROM (SELECT row, unnest(keys) AS key, generate_subscripts(keys, 1) AS place FROM ({layouts}))
        GROUP BY key ORDER BY min((row, place)) LIMIT {MAX_COLUMNS + 1}"""
    names = [name for (name,) in database.execute(in_order).fetchall()]
    pointers = ", ".join(literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
    cells = ", ".join(f"cells[{index + 1}] AS c{index}" for index in range(len(names)))
    query = f"SELECT {cells} FROM (SELECT json_extract_string(json, [{pointers}]) AS cells FROM ({objects}))"
    return Source(database, query, names)


def parquet_source(database: DuckDBPyConnection, file: str) -> Source:
    table = f"read_parquet({file})"
    relation = database.sql(f"SELECT * FROM {table}")
    kinds = [kind.id for kind in relation.types]
    if "blob" in kinds:
        raise FileError(f"column {relation.columns[kinds.index('blob')]!r} holds raw bytes")
    cells = ", ".join(f"{_as_cell(f'#{index + 1}', kind)} AS c{index}" for index, kind in enumerate(kinds))
    numeric = frozenset(index for index, kind in enumerate(kinds) if kind in _NUMERIC)
    return Source(database, f"SELECT {cells} FROM {table}", relation.columns, numeric)


def _as_cell(column: str, kind: str) -> str:
    if kind in _NUMERIC:
        return column
    return f"to_json({column})::TEXT" if kind in _NESTED else f"{column}::TEXT"
