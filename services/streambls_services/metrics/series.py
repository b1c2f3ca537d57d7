"""Single time series, and their assembly into Prometheus's families."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.utils import floatToGoString

from streambls_services.metrics.reports import Histogram

_MAX_LABEL_LENGTH = 100


class Series(NamedTuple):
    name: str
    kind: str
    help: str
    suffix: str
    labels: tuple[tuple[str, str], ...]

    def labelled(self, **labels: object) -> Series:
        added = tuple((name.rstrip("_"), _label_value(value)) for name, value in labels.items())
        return self._replace(labels=self.labels + added)


Sample = tuple[Series, float]


def counter(name: str, help: str, value: float, **labels: object) -> Sample:
    return Series(name, "counter", help, "_total", ()).labelled(**labels), float(value)


def gauge(name: str, help: str, value: float, **labels: object) -> Sample:
    return Series(name, "gauge", help, "", ()).labelled(**labels), float(value)


def histogram(name: str, help: str, values: Histogram) -> Iterator[Sample]:
    bucket = Series(name, "histogram", help, "_bucket", ())
    for bound, count in zip([*values.bounds, float("inf")], accumulate(values.counts), strict=True):
        yield bucket.labelled(le=floatToGoString(bound)), float(count)  # type: ignore[no-untyped-call]
    yield bucket._replace(suffix="_count"), float(values.counts.sum())
    yield bucket._replace(suffix="_sum"), values.total


def merged(samples: Iterable[Sample]) -> dict[Series, float]:
    """Long names may be cut to the same label, and a series must appear only once."""
    values: dict[Series, float] = {}
    for series, value in samples:
        if series.kind == "gauge":
            values[series] = max(value, values.get(series, value))
        else:
            values[series] = value + values.get(series, 0.0)
    return values


def families(samples: Iterable[Sample]) -> list[Metric]:
    by_name: dict[str, Metric] = {}
    for series, value in samples:
        name = f"streambls_{series.name}"
        if name not in by_name:
            by_name[name] = Metric(name, series.help, series.kind)
        by_name[name].add_sample(name + series.suffix, dict(series.labels), value)
    return list(by_name.values())


def _label_value(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # Prometheus refuses a whole scrape over a lone surrogate, and reads an empty label as none.
    return text[:_MAX_LABEL_LENGTH].encode("utf-8", "replace").decode() or '""'
