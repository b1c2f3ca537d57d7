"""A model's record of its fields: the type of each, declared or inferred, and which are ignored."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from streambls.inputs.selection import Selection
from streambls.inputs.table import Memo
from streambls.storage import stored

FieldType = Literal["number", "text", "time"]

# No value changes these. In "categories" every value is one; in "strings", which older models have, every
# string is one.
FIXED_TYPES = ("categories", "strings")

MAX_NAME_LENGTH = 256
_MAX_LEAD = _FIRST_DOUBT = 20
# A field never settles if more than one value in fifty is of another type.
_DOUBT_OF_A_STRAY, _MAX_DOUBT = 50, 1000


@stored("field")
class Field(NamedTuple):
    """The type that most of a field's recent values had. It is settled once no doubt is left."""

    type: str
    lead: int = 0  # of this type's values over others
    doubt: int = _FIRST_DOUBT

    @classmethod
    def settled(cls, type_: str) -> Field:
        return cls(type_, _MAX_LEAD, 0)

    @property
    def is_likely(self) -> bool:
        return self.doubt <= _FIRST_DOUBT - 3

    @property
    def has_codes(self) -> bool:
        """Whether words or codes come so often that its whole numbers must be names too, as 90210 is."""
        return self.type == "text" or (self.type == "number" and self.doubt > 4 * _DOUBT_OF_A_STRAY)

    @lru_cache(maxsize=4096)  # noqa: B019 (fields are small, and few differ)
    def after(self, type_: str, count: int = 1) -> Field:
        """With more values of its own type, or one of another."""
        if type_ == self.type:
            return Field(type_, min(self.lead + count, _MAX_LEAD), max(self.doubt - count, 0))
        doubt = min(self.doubt + _DOUBT_OF_A_STRAY, _MAX_DOUBT)
        return Field(self.type, self.lead - 1, doubt) if self.lead > 1 else Field(type_, _MAX_LEAD, doubt)


# What some rows showed of their fields. None is a field that gave way to others.
Changes = dict[str, Field | None]


@stored("field-rules")
class Rules(NamedTuple):
    """What a user has said of the fields. The id and the label are `reserved`."""

    types: dict[str, FieldType]
    include: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()

    def over(self, other: Rules) -> Rules:
        return Rules(
            other.types | self.types,
            self.include or other.include,
            self.ignore or other.ignore,
            self.reserved or other.reserved,
        )


@stored("schema")
class Schema:
    """It is saved with its model, so that a row means the same in Python, in a file and on a topic."""

    def __init__(self, pixels: Iterable[str] = ()) -> None:
        self.pixels = frozenset(pixels)  # the names that an image must use
        self.fields: dict[str, Field] = {}
        self._own = self.settings = Rules({})
        # For a model from before there were schemas: the identities of its inputs, which tell what was a
        # category, and whether the branches of Avro's unions are fields of their own.
        self.old_inputs: frozenset[int] = frozenset()
        self.keeps_unions = False
        self._derive()

    @property
    def types(self) -> dict[str, str]:
        """Each field's type: "number", "text" or "time"."""
        inferred = {
            name: "text" if kind in FIXED_TYPES else kind for name, (kind, _, _) in self.fields.items()
        }
        return inferred | self.declared

    def declare(
        self,
        types: Mapping[str, FieldType] | None = None,
        include: Iterable[str] = (),
        ignore: Iterable[str] = (),
    ) -> None:
        """Read these fields as "number", "text" or "time", and choose the features by patterns of names."""
        for name, kind in (types or {}).items():
            if kind not in get_args(FieldType):
                raise ValueError(f"the type of {name!r} must be 'number', 'text' or 'time', not {kind!r}")
        if isinstance(include, str) or isinstance(ignore, str):
            raise ValueError("include and ignore must be lists of names")
        declared = {str(name): kind for name, kind in (types or {}).items()}
        self.keep_settings()
        self._own = Rules(declared, tuple(include), tuple(ignore)).over(self._own)
        self._derive()

    def override(self, settings: Rules) -> None:
        """Lay a service's settings over the model's own rules, in place of any that it had before."""
        if settings != self.settings:
            self.settings = settings
            self._derive()

    def keep_settings(self) -> None:
        """The model has left its service, whose settings become its own."""
        self._own, self.settings = self.settings.over(self._own), Rules({})

    def apply(self, changes: Changes) -> None:
        for name, field in changes.items():
            if field is None:
                self.fields.pop(name, None)
            else:
                self.fields[name] = field
            if field is None or not field.doubt or name in self.steady:
                self._note_steadiness(name)
                self.steady_stamp = object()
        self.stamp = object()

    def fixed_type(self, name: str) -> str | None:
        """The type that the field has whatever its values are."""
        if name.startswith("future."):  # A forecast's later values of a field are read as the field is.
            name = name.split(".", 2)[-1]
        if declared := self.declared.get(name):
            return "categories" if declared == "text" else declared
        field = self.fields.get(name)
        return field.type if field and field.type in FIXED_TYPES else None

    def __getstate__(self) -> dict[str, Any]:
        kept = {
            name: vars(self)[name] for name in ("pixels", "_own", "settings", "old_inputs", "keeps_unions")
        }
        return {"fields": dict(sorted(self.fields.items())), **kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._derive()

    def _derive(self) -> None:
        self.declared, *patterns = self.settings.over(self._own)
        self.selection = Selection(*patterns)
        self.is_inferred = Memo(self._is_inferred)
        # The features of which another value of their own type has nothing to tell, with that type.
        self.steady: dict[str, str] = {}
        self.steady_numbers: set[str] = set()
        for name in (*self.fields, *self.declared):
            self._note_steadiness(name)
        self.stamp = object()  # another one after each change
        self.steady_stamp = object()  # and after each that may have changed `steady`

    def _is_inferred(self, name: str) -> bool:
        """Whether nothing but its own values can say how a field is read."""
        is_special = self.pixels or name in self.declared or name.startswith("future.")
        return not is_special and len(name) <= MAX_NAME_LENGTH and self.selection.selects(name)

    def _note_steadiness(self, name: str) -> None:
        field, kind = self.fields.get(name), self.fixed_type(name)
        if not kind and field and field.lead == _MAX_LEAD and not field.doubt:
            kind = field.type
        self.steady.pop(name, None)
        self.steady_numbers.discard(name)
        is_stranger = kind == "number" and self.pixels and name not in self.pixels
        if kind and not is_stranger and self.selection.selects(name):
            self.steady[name] = kind
            if kind == "number":
                self.steady_numbers.add(name)
