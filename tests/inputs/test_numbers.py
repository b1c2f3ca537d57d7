"""The kernel that reads dicts of numbers must give what the slow way does, and leave the objects alone."""

import sys
from collections import Counter

import numpy as np
import pytest

from streambls.inputs.dicts import _read_any, from_dict
from streambls.inputs.numbers import Numbers
from streambls.inputs.rows import MAX_FEATURES
from streambls.inputs.schema import Schema

NUMBERS = [0, -1, 2.5, True, np.float64(0.1), 2**53 - 1]
OTHERS = [None, float("nan"), 2**53 + 1, -(2**63), 10**30, np.float32(0.1), "7", [1]]


class Name(str):
    def __eq__(self, other):
        return str.__eq__(self, other)

    __hash__ = str.__hash__


def cells(rows):
    return {
        key: value for key, value in zip(rows.keys.tolist(), rows.values[0], strict=True) if value == value
    }


@pytest.mark.parametrize("kind", [dict, Counter])
def test_dicts_of_numbers_read_as_the_slow_way_does(kind):
    rng, schemas, x = np.random.default_rng(0), [Schema(), Schema()], kind()
    schemas[1].declare({"name 0": "text"}, ignore=["name 1"])
    for turn in range(6000):
        if rng.random() < 0.2:
            # New objects each time, as a JSON parser makes them.
            spell = [lambda n: f"name {n}", lambda n: 1000 + n, lambda n: Name(f"name {n}")][rng.integers(3)]
            x = kind(dict.fromkeys(map(spell, rng.permutation(4)[: rng.integers(5)].tolist()), 1.0))
        for name in x:
            choices = OTHERS if rng.random() < 0.01 else NUMBERS
            x[name] = choices[rng.integers(len(choices))]
        schema = schemas[turn // 50 % 2]
        expected, rows = _read_any(x, schema)[0], from_dict(x, schema)
        assert (cells(rows), rows.changes or {}) == (cells(expected), expected.changes)
        if rows.changes and rng.random() < 0.5:
            schema.apply(rows.changes)


def test_reading_keeps_no_reference_to_a_value():
    numbers, schema, x = Numbers(), Schema(), {"a": float("1.5"), "b": int("100000")}
    before = [*map(sys.getrefcount, x.values())]
    assert all(sorted(numbers.pack(x, schema).values[0]) == [1.5, 100_000] for _ in range(100))
    assert [*map(sys.getrefcount, x.values())] == before


def test_the_widest_dict_is_read_and_a_wider_one_refused():
    x = dict.fromkeys(range(MAX_FEATURES), 1.0)
    assert Numbers().pack(x, Schema()).values.sum() == MAX_FEATURES
    with pytest.raises(ValueError, match="the limit is"):
        from_dict(x | {-1: 1.0}, Schema())


def test_a_subclass_is_asked_for_its_values():
    class Doubled(dict):
        def items(self):
            return [(name, 2 * value) for name, value in super().items()]

    assert from_dict(Doubled(a=1.5), Schema()).values.tolist() == [[3.0]]
