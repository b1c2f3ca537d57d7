"""Detection delay, false alarms and cost of the monitors.

uv run python -m benchmarks.monitoring delay | false-alarms | cost
"""

import argparse
import time
from collections import Counter
from functools import partial

import numpy as np
from scipy.signal import lfilter

from streambls.estimators.predictions import ClassPredictions, ValuePredictions
from streambls.inputs.table import Column, Table
from streambls.monitoring import DRIFT_KINDS, ClassificationMonitor, RegressionMonitor

N_INPUTS = 20
ONE_INPUT = (Column("x0"),)


def normal(rng, shape, correlation=0.0):
    noise = rng.standard_normal(shape)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)


def seasonal(rng, shape):
    phases = np.arange(shape[0])[:, None] / 2000 + rng.random(shape[1])
    return np.sin(2 * np.pi * phases) + np.sqrt(0.5) * rng.standard_normal(shape)


# Each numeric kind has a standard deviation of 1.
INPUTS = {
    "normal": normal,
    "log-normal": lambda rng, shape: rng.lognormal(size=shape) / np.sqrt(np.e * (np.e - 1)),
    "autocorrelation 0.9": partial(normal, correlation=0.9),
    "autocorrelation 0.99": partial(normal, correlation=0.99),
    "season of 2,000 rows": seasonal,
    "categories": lambda rng, shape: rng.zipf(1.5, shape).astype(float),
}


def input_table(kind, values):
    columns = tuple(Column(f"x{index}", kind == "categories") for index in range(values.shape[1]))
    return Table(columns, np.ascontiguousarray(values))


def as_values(mean):
    return ValuePredictions(mean, np.ones(len(mean)), mean - 1.64, mean + 1.64)


def as_classes(best):
    return ClassPredictions([0, 1], np.array([[0.9, 0.1], [0.1, 0.9]])[best], best, np.full(len(best), 2))


def watch_classes(rng, error_rates):
    best = rng.integers(2, size=len(error_rates))
    labels = best ^ (rng.random(len(best)) < error_rates)
    table = Table(ONE_INPUT, normal(rng, (len(best), 1)))
    return ClassificationMonitor().observe_labels(table, as_classes(best), labels.tolist())


def watch_values(rng, errors):
    mean = rng.standard_normal(len(errors))
    table = Table(ONE_INPUT, normal(rng, (len(mean), 1)))
    return RegressionMonitor().observe_labels(table, as_values(mean), mean + errors)


# Each takes a multiple of the usual error for each label.
ERRORS = {
    **{
        f"error rate {rate:.1%}": lambda rng, scale, rate=rate: watch_classes(rng, rate * scale)
        for rate in (0.3, 0.2, 0.1, 0.05, 0.01, 0.001)
    },
    "normal errors": lambda rng, scale: watch_values(rng, scale * normal(rng, len(scale))),
    "heavy-tailed errors": lambda rng, scale: watch_values(rng, scale * rng.standard_t(2, len(scale))),
    "errors in bursts": lambda rng, scale: watch_values(rng, scale * normal(rng, len(scale), 0.95)),
}


def concept_delay(watch, rng):
    start = rng.integers(5000, 20000)
    drifts = watch(rng, np.where(np.arange(start + 10000) < start, 1, 2))
    return min((drift.row - start for drift in drifts if drift.row > start), default=np.inf)


def input_delay(kind, rng):
    start, moved = rng.integers(50_000, 70_000), rng.integers(N_INPUTS)
    values = INPUTS[kind](rng, (start + 30_000, N_INPUTS))
    if kind == "categories":
        values[start:, moved][rng.random(30_000) < 0.25] = -1  # a new category takes a quarter of the rows
    else:
        values[start:, moved] += 1
    served, labelled = as_values(np.zeros(len(values))), np.zeros(len(values), bool)
    drifts = RegressionMonitor().observe_events(input_table(kind, values), served, labelled)
    named = (drift for drift in drifts if drift.row > start and drift.features == (f"x{moved}",))
    return min((drift.row - start for drift in named), default=np.inf)


def print_delays(name, delays, target):
    median, slow = np.quantile(delays, [0.5, 0.95], method="higher")
    print(f"| {name} | {median:,.0f} | {slow:,.0f} | {np.mean(np.less_equal(delays, target)):.0%} |")


def delay(runs):
    print("| error doubles | median labels | 95th percentile | within 500 |\n|---|---|---|---|")
    for name, watch in ERRORS.items():
        print_delays(name, [concept_delay(watch, np.random.default_rng(seed)) for seed in range(runs)], 500)
    print("\n| one of 20 inputs moves | median events | 95th percentile | within 2,000 |\n|---|---|---|---|")
    for kind in INPUTS:
        print_delays(kind, [input_delay(kind, np.random.default_rng(seed)) for seed in range(runs)], 2000)


def stationary_inputs(kind, rng):
    monitor = RegressionMonitor()
    table = input_table(kind, INPUTS[kind](rng, (1_000_000, N_INPUTS)))
    served = as_values(np.tanh(table.values[:, :3] / 3).sum(axis=1))
    labels = served.mean + rng.standard_normal(len(table))
    events = monitor.observe_events(table, served, rng.random(len(table)) < 0.5)
    return events + monitor.observe_labels(table, served, labels)


def false_alarms(runs):
    print(f"| a million stationary rows: mean (most) | {' | '.join(DRIFT_KINDS)} |\n{'|---' * 5}|")
    streams = {name: partial(watch, scale=np.ones(1_000_000)) for name, watch in ERRORS.items()}
    streams |= {f"inputs: {kind}": partial(stationary_inputs, kind) for kind in INPUTS}
    for name, stream in streams.items():
        found = [stream(np.random.default_rng(seed)) for seed in range(runs)]
        counts = [Counter(drift.kind for drift in drifts) for drifts in found]
        by_kind = np.array([[count[kind] for kind in DRIFT_KINDS] for count in counts]).T
        print(f"| {name} | {' | '.join(f'{row.mean():.2f} ({row.max()})' for row in by_kind)} |")


def microseconds_a_row(n_inputs, batch):
    """Every row is an event and a label, and each batch ends in a report."""
    rng = np.random.default_rng(0)
    n_rows = min(2000 * batch, 4_000_000 // n_inputs, 100_000)
    table = input_table("normal", normal(rng, (n_rows, n_inputs)))
    best = rng.integers(2, size=n_rows)
    labels = (best ^ (rng.random(n_rows) < 0.1)).tolist()
    cuts = [slice(start, start + batch) for start in range(0, n_rows, batch)]
    batches = [(Table(table.columns, table.values[cut]), as_classes(best[cut]), labels[cut]) for cut in cuts]
    labelled = np.ones(batch, bool)
    monitor, times = ClassificationMonitor(), []
    for _ in range(4):
        start = time.process_time()
        for rows, served, answers in batches:
            monitor.observe_events(rows, served, labelled[: len(rows)])
            monitor.observe_labels(rows, served, answers)
            monitor.report()
        times.append(time.process_time() - start)
    return np.median(times[1:]) / n_rows * 1e6


def cost():
    batches = (1, 10, 100, 1000)
    print(f"| CPU µs a row | {' | '.join(f'batches of {batch:,}' for batch in batches)} |\n{'|---' * 5}|")
    for n_inputs in (10, 100, 1000):
        figures = " | ".join(f"{microseconds_a_row(n_inputs, batch):.2f}" for batch in batches)
        print(f"| {n_inputs:,} inputs | {figures} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["delay", "false-alarms", "cost"])
    parser.add_argument("--runs", type=int, help="200 for delays and 10 for false alarms, unless given")
    arguments = parser.parse_args()
    if arguments.measure == "delay":
        delay(arguments.runs or 200)
    elif arguments.measure == "false-alarms":
        false_alarms(arguments.runs or 10)
    else:
        cost()
