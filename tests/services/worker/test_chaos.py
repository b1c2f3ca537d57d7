"""The short form of benchmarks/chaos."""

import pytest

from benchmarks.chaos.rounds import Scenario, run_round


@pytest.mark.parametrize(
    ("scenario", "faults"),
    [
        (Scenario("confluent", "single"), ["kill", "pause", "restart_broker"]),
        (Scenario("kafka-python", "partition"), ["pause", "roll", "restart_broker", "kill"]),
        (Scenario("confluent", "key"), ["roll", "kill", "pause"]),
        (Scenario("kafka-python", "single", partitions=1, late_labels=False), ["kill", "pause"]),
    ],
    ids=["single", "partition", "key", "equal to the library"],
)
def test_faults_change_nothing(broker, tmp_path, scenario, faults):
    verdict = run_round(broker, scenario, faults, tmp_path, seed=1)
    assert verdict.labels > 200
    assert verdict.violations == []


def test_without_fencing_a_paused_worker_repeats_predictions(broker, tmp_path):
    verdict = run_round(
        broker, Scenario("confluent", "single", fenced=False), ["pause"] * 12, tmp_path, seed=1
    )
    assert any("repeated predictions" in violation for violation in verdict.violations)
