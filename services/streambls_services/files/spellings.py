"""The ways in which a value may be written. Each is SQL over `{x}` that gives NULL where it does not fit."""

from typing import Literal, NamedTuple

Kind = Literal["number", "text", "boolean", "time", "nested"]

# "None" and "?" are fair names for a category, but not for a number.
MISSING_TEXT = "('', 'na', 'n/a', '#n/a', '<na>', 'nan', 'null', '\\n')"
MISSING = MISSING_TEXT.replace(")", ", 'none', 'nat', '?', '-', '--', '.')")

_MINUS = "\N{MINUS SIGN}"
_APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"


class Spelling(NamedTuple):
    kind: Kind
    note: str
    template: str

    def read(self, text: str) -> str:
        return self.template.replace("{x}", text)


def _digits(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{thousands}\pZ''{_APOSTROPHE}]\d{{3}})+"
    return rf"(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"


def _number(note: str, decimal: str, thousands: str) -> Spelling:
    ungrouped = rf"regexp_replace({{x}}, '[{thousands}\pZ''{_APOSTROPHE}]', '', 'g')"
    plain = f"translate({ungrouped}, '{decimal}{_MINUS}', '.-')"
    fits = f"regexp_full_match({{x}}, '[-+{_MINUS}]?{_digits(decimal, thousands)}')"
    return Spelling("number", note, f"CASE WHEN {fits} THEN TRY_CAST({plain} AS DOUBLE) END")


def _time(note: str, *dates: str) -> Spelling:
    clocks = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", "T%H:%M:%S")
    # Two-digit years go first, or "24" would be the year 24.
    formats = [
        date.replace("%Y", year) + clock for year in ("%y", "%Y") for date in dates for clock in clocks
    ]
    if dates[0].startswith("%Y"):
        formats = formats[len(formats) // 2 :]
    fits = (
        r"'\d{4}[-/.]\d.*'"
        if dates[0].startswith("%Y")
        else r"'(\d\d?[-/ ]|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.|\pL{3,9} \d).*'"
    )
    parsed = f"strftime(try_strptime({{x}}, {formats}), '%Y-%m-%dT%H:%M:%S')"
    return Spelling("time", note, f"CASE WHEN regexp_full_match({{x}}, {fits}) THEN {parsed} END")


POINT = _number("with a decimal point, thousands marks removed", ".", ",")
COMMA = _number("with a decimal comma", ",", ".")
DAY_FIRST = _time("day first", "%d/%m/%Y", "%d-%m-%Y")
MONTH_FIRST = _time("month first", "%m/%d/%Y", "%m-%d-%Y")

_ISO = r"regexp_full_match({x}, '\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?| UTC)?)?')"

SPELLINGS = (
    Spelling("boolean", "", "CASE lower({x}) WHEN 'true' THEN true WHEN 'false' THEN false END"),
    POINT,
    COMMA,
    # Kept as written: the offset says what the clock on the wall showed.
    Spelling(
        "time",
        "",
        f"CASE WHEN {_ISO} AND TRY_CAST({{x}}[:10] AS DATE) IS NOT NULL "
        "THEN replace(replace({x}, ' UTC', 'Z'), ' ', 'T') END",
    ),
    _time("year first", "%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d"),
    DAY_FIRST,
    MONTH_FIRST,
    _time("day first", "%d.%m.%Y"),
    _time("with month names", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    Spelling("nested", "", "CASE WHEN {x}[1] IN ('{', '[') AND json_valid({x}) THEN {x} END"),
)

_EITHER = f"({_digits('.', ',')}|{_digits(',', '.')})"
_UNIT = r"[\pL°%/²³\p{Sc}]{1,8}"
# Also "$5", "(5)", "5-", "5 %", "5 kg" and "5.1kg", but neither "5th" nor "12A".
LOOKS_NUMERIC = (
    rf"regexp_full_match({{x}}, '[-+{_MINUS}(]?(\p{{Sc}}\pZ?)?[-{_MINUS}]?{_EITHER}"
    rf"(\pZ?[%\p{{Sc}})-]|\pZ{_UNIT})?"
    rf"|-?\d+[.,]\d+{_UNIT}')"
)
LOOKS_LIKE_TIME = r"regexp_matches({x}, '^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d{4})([T ]|$)')"
