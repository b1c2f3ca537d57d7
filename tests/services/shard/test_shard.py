import numpy as np
import pytest

from streambls import BLSClassifier, BLSRegressor, storage
from streambls_services.errors import UserError
from streambls_services.shard.shard import Shard
from streambls_services.tasks import labels
from tests.services.shard.driver import Driver, Record, event, label, raw_batch


def stream(n, seed=0):
    """Three classes, of which one appears late, from a number and a category."""
    random = np.random.default_rng(seed)
    for row in range(n):
        x, city = round(random.normal(), 3), ["Oslo", "Lima"][random.integers(2)]
        yield {"x": x, "city": city}, "rare" if row > n // 2 and x > 1 else "ab"[(x > 0) ^ (city == "Oslo")]


def labelled(n, seed=0):
    return [{"id": row, **x, "label": y} for row, (x, y) in enumerate(stream(n, seed))]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_predictions_are_those_of_the_library(size):
    predictions = Driver(BLSClassifier(seed=1)).feed(labelled(150), size).predictions
    model = BLSClassifier(seed=1)
    for row, ((x, y), prediction) in enumerate(zip(stream(150), predictions, strict=True)):
        assert prediction == {
            "id": row,
            "prediction": model.predict_one(x),
            "probabilities": pytest.approx(model.predict_proba_one(x)),
            "model_version": row,
            "model_epoch": 0,
            "source": {"topic": "events", "partition": 0, "offset": row},
        }
        model.learn_one(x, y)


def test_regression_gives_an_interval_and_keeps_the_key():
    run = Driver(BLSRegressor(seed=1), task="regression")
    outputs = run.process([Record({"x": n % 7, "label": 2 * (n % 7)}, key=b"%d" % n) for n in range(200)])
    assert outputs.predictions.keys == [b"%d" % n for n in range(200)]
    assert (run.predictions[0]["prediction"], run.predictions[0]["interval"]) == (None, None)
    low, high = run.predictions[-1]["interval"]
    assert low <= run.predictions[-1]["prediction"] <= high
    assert run.predictions[-1]["prediction"] == pytest.approx(2 * (199 % 7), abs=0.5)


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("spellings", "name"), [([1, 1.0, "1", "1.0"], "1"), ([True, "true", "True"], "true"), (["7", 7], "7")]
)
def test_spellings_of_a_label_are_one_class(spellings, name, size):
    run = Driver(BLSClassifier()).feed([{"x": 1, "label": each} for each in spellings] + [{"x": 1}], size)
    assert repr(run.predictions[-1]["prediction"]) == repr(spellings[0])
    assert list(run.predictions[-1]["probabilities"]) == [name]


def test_labels_that_cannot_be_classes_are_dead_letters(monkeypatch):
    monkeypatch.setattr(labels, "MAX_CLASSES", 3)
    given = ["a", {"b": 1}, "c" * 200, 1e120, "01", 1, "too many", "a"]
    run = Driver(BLSClassifier()).feed([{"x": 1, "label": each} for each in given])
    assert run.model.classes == ["a", "01", 1]
    assert [letter["offset"] for letter in run.dead_letters] == [1, 2, 3, 6]
    assert "regression" in run.dead_letters[-1]["reason"]


def test_replay_from_a_snapshot_gives_the_same_state():
    records = [*labelled(200), b"bad", {"late": "field", "label": "new"}]
    run = Driver(BLSClassifier(seed=1)).feed(records[:60], 20)
    replica = Shard(run.settings, storage.loads(storage.dumps(run.shard.state)))
    run.shard.pause(True)
    run.feed(records[60:80])
    run.shard.pause(False)
    run.feed(records[80:], 20)
    for entry in run.journal[3:]:
        replica.replay(storage.loads(entry))

    assert replica.model.n_learned == replica.state.counts.learned == 181
    assert replica.state.field_types == run.shard.state.field_types
    assert replica.state.counts.dead_letters == {"malformed": 1}
    assert replica.report().monitor.scores() == run.shard.report().monitor.scores()
    more = raw_batch(labelled(50, seed=1))
    assert replica.process(more, 0).predictions == run.shard.process(more, 0).predictions


def test_imported_model_takes_over_the_waiting_rows_and_its_own_classes(tmp_path):
    trained = BLSClassifier()
    for y in ("z", "1", "z"):
        trained.learn_one({"x": 1.0}, y)
    run = Driver(BLSClassifier(), tmp_path).feed(
        [event(n, x=1, label=n % 2) for n in range(9)] + [event("a", x=1)]
    )
    run.shard.replace_model(trained)
    run.feed([label("a", 1), event("b", x=1)])
    run.store.close()
    assert trained.classes == ["z", "1"]
    last = run.predictions[-1]
    assert (last["model_epoch"], last["model_version"], set(last["probabilities"])) == (1, 4, {"z", "1"})


def test_model_of_another_task_is_refused_and_nothing_changes():
    run = Driver(BLSClassifier()).feed(labelled(5))
    before = storage.dumps(run.shard.state)
    with pytest.raises(ValueError, match="classification, which a BLSRegressor"):
        run.shard.replace_model(BLSRegressor())
    assert storage.dumps(run.shard.state) == before


def test_backfill_learns_without_publishing():
    shard = Driver(BLSClassifier()).shard
    outputs = shard.process(raw_batch([*labelled(5), b"bad"]), 0, publish=False)
    assert (len(outputs.predictions), len(outputs.dead_letters), shard.model.n_learned) == (0, 1, 5)


@pytest.mark.parametrize("has_label_topic", [False, True])
@pytest.mark.parametrize(("kind", "task"), [(BLSClassifier, "classification"), (BLSRegressor, "regression")])
def test_batches_without_rows_or_features_are_harmless(tmp_path, kind, task, has_label_topic):
    run = Driver(kind(), tmp_path if has_label_topic else None, task=task)
    for records in ([], [b"bad"], [None], [event("a")], [event("b", label=1)], [], [event("c", x=None)]):
        run.process(records)
    if has_label_topic:
        run.feed([label("a", 1)]).store.close()
    assert [each["prediction"] is None for each in run.predictions] == [True, True, False]
    assert run.model.n_learned == 1 + has_label_topic


def test_drift_is_published():
    random = np.random.default_rng(0)
    run = Driver().feed([{"x": random.normal() + 3 * (n > 6000), "z": random.normal()} for n in range(9000)])
    assert [(drift["kind"], drift["features"]) for drift in run.drifts] == [("input", ["x"])]


def test_deadline_label_must_suit_the_task(tmp_path):
    with pytest.raises(UserError, match="deadline_label 'no'"):
        Driver(folder=tmp_path, deadline_label="no")


@pytest.mark.parametrize("labelling", ["prompt positives", "nightly dump"])
def test_order_of_labels_does_not_bias_the_model(tmp_path, labelling):
    random = np.random.default_rng(0)
    xs = random.normal(size=4000)
    ys = (random.random(4000) < 1 / (1 + np.exp(2 - 2 * xs))).tolist()
    events = [event(n, 1000 * n, x=x) for n, x in enumerate(xs.tolist())]
    if labelling == "prompt positives":
        labels = [label(n, True, 1000 * n + 1) for n in range(4000) if ys[n]]
        settings = {"deadline_label": "false", "label_window": 500}
    else:
        labels = [label(n, ys[n], 500_000 * (n // 500 + 1) - 500 + ys[n]) for n in range(4000) if n % 10]
        settings = {}
    run = Driver(BLSClassifier(seed=1), tmp_path, **settings)
    run.feed(sorted(events + labels, key=lambda record: record.time))
    run.store.close()
    served = np.array([each["probabilities"]["true"] for each in run.predictions[1500:]])
    truth = 1 / (1 + np.exp(2 - 2 * xs[1500:]))
    assert served.mean() == pytest.approx(truth.mean(), abs=0.03)
    assert np.mean((served > 0.5) == ys[1500:]) > np.mean((truth > 0.5) == ys[1500:]) - 0.02
