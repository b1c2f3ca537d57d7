import json
import pickle

import numpy as np
import pytest
from river import base, compose, forest, linear_model, preprocessing

import streambls
from streambls.estimators.own import OwnModel
from streambls.storage import dumps, loads
from streambls_services.cli import main
from streambls_services.errors import UserError
from streambls_services.state.history import list_models, present_model
from streambls_services.state.layout import ShardId
from tests.services.shard.driver import Driver, event, label, raw_batch
from tests.services.worker.simulation import World

SECRET = b"sixteen or more characters"


def pipeline():
    in_oslo = compose.FuncTransformer(lambda x: {"x": x["x"], "oslo": x["city"] == "Oslo"})
    return in_oslo | preprocessing.StandardScaler() | linear_model.LogisticRegression()


def trees():
    return compose.Discard("city") | forest.ARFRegressor(n_models=2, seed=1)


class Fussy(base.Regressor):
    """Predicts the sum of its labels, and is half changed by one that it refuses."""

    total = 0.0

    def predict_one(self, x):
        return self.total + x["x"]

    def learn_one(self, x, y):
        self.total += y
        if y < 0:
            raise ArithmeticError("negative")


@pytest.fixture(autouse=True)
def no_secret(monkeypatch):
    monkeypatch.setattr(OwnModel, "secret", None)


def rows(n):
    rng = np.random.default_rng(0)
    for _ in range(n):
        x = {"z": rng.normal(), "x": rng.normal(), "city": ["Oslo", "Lima"][rng.integers(2)]}
        yield x, int(x["x"] + (x["city"] == "Oslo") > 0.5)


def plain_loop(factory, n):
    model = factory()
    for x, y in rows(n):
        yield model.predict_proba_one(x)[True] if factory is pipeline else model.predict_one(x)
        model.learn_one(x, y)


def score_of(record):
    return record["probabilities"].get("1", 0.5) if "probabilities" in record else record["prediction"]


@pytest.mark.parametrize("factory", [pipeline, trees])
def test_a_service_killed_at_every_turn_scores_as_a_plain_loop(tmp_path, factory):
    (secret := tmp_path / "secret").write_bytes(SECRET)
    own = {"model": f"{__name__}:{factory.__name__}", "model_params": {}, "model_secret_file": secret}
    world = World(tmp_path, partitions=1, task=OwnModel(factory()).task, ignore=("note",), **own)
    for number, (x, y) in enumerate(rows(150)):
        world.time += 1
        world.send("events", {"id": number, **x, "note": y})
        world.time += 1
        world.send("labels", {"id": number, "label": y})
        if number % 30 == 29:
            world.run()
    assert list(map(score_of, world.read())) == pytest.approx(list(plain_loop(factory, 150)), abs=1e-12)


@pytest.mark.parametrize("size", [1, 100])
def test_a_row_that_the_model_fails_on_costs_only_itself(tmp_path, size):
    OwnModel.secret = SECRET
    run = Driver(OwnModel(Fussy()), tmp_path, task="regression")
    snapshot = dumps(run.shard.state)
    first = [event("a", x=0, label=1), event("no x", y=0), label("no x", 10), event("c", x=0, label=-100)]
    run.feed([*first, event("d", x=0, label=2), event("e", x=0)], size)
    served = [(each["id"], each["prediction"], each["model_version"]) for each in run.predictions]
    assert served == [("a", 0, 0), ("c", 1, 1), ("d", 1, 1), ("e", 3, 2)]
    assert [(each["offset"], each["cause"]) for each in run.dead_letters] == [(1, "model")]
    assert run.outcomes["refused"] == 2
    assert run.shard.report().monitor.quality.scores().keys() & {"mae", "coverage"} == {"mae"}

    run.recover(tmp_path, snapshot, -1)
    run.store.close()
    (record,), rejections = run.shard.score(raw_batch([event("f", y=0), event("g", x=0)]))
    assert (record.id, record.prediction, "KeyError" in rejections[0].reason) == ("g", 3, True)


def test_evaluate_counts_nodes_only_for_a_model_that_has_them(tmp_path, capsys):
    (file := tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{n},{n}.5\n" for n in range(50)))
    for model, has_nodes in (f"{__name__}:Fussy", False), ("oselm", True):
        with pytest.raises(SystemExit, match="0"):
            main(["evaluate", str(file), "--target=y", f"--model={model}"])
        out = capsys.readouterr().out
        assert (out.startswith("50 rows, 50 labels."), "Nodes" in out) == (True, has_nodes)


def test_quantiles_are_refused_at_the_start_and_left_out_after_an_import():
    with pytest.raises(ValueError, match="no reasons or quantiles"):
        Driver(OwnModel(Fussy()), task="regression", quantiles=(0.5,))
    OwnModel.secret = SECRET
    run = Driver(task="regression", quantiles=(0.5,))
    run.shard.replace_model(OwnModel(Fussy()))
    run.feed([event("a", x=2)])
    assert (run.predictions[0]["prediction"], run.predictions[0].get("quantiles")) == (2, None)


def test_only_what_the_secret_signed_is_unpickled(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_bytes(SECRET)
    own = {"model": f"{__name__}:Fussy", "model_params": {}}
    world = World(tmp_path, partitions=1, task="regression", **own)
    with pytest.raises(UserError, match="model-secret-file"):
        world.run()
    world.send("events", {"id": 1, "x": 0, "label": 5})
    process = world.start(model_secret_file=secret)
    process.catch_up()
    process.owner.finish()
    world.send("events", {"id": 2, "x": 0, "label": 1})
    process.catch_up()
    process.kill()

    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", None)
        shard_id = ShardId("streambls", 0, 1)
        assert list_models(world.transport, shard_id)[-1].version == 1
        streambls.save(present_model(world.transport, shard_id), tmp_path / "model")
        loaded = streambls.load(tmp_path / "model")
        OwnModel.secret = None
        with pytest.raises(ValueError, match="needs --model"):
            Driver().shard.replace_model(loaded)
        with pytest.raises(ValueError, match="not signed with this secret"):
            loaded.open(b"another secret")
    assert loads(dumps(loaded)).open(SECRET + b"\n").total == 5


def test_the_log_names_the_remedy_at_once_and_then_keeps_quiet(tmp_path, caplog):
    world = World(tmp_path, partitions=1, label_topic=None)
    process = world.start()
    for turn in range(3):
        for row in range(12):
            world.send("events", {"x": 1, "label": 100 * turn + row + 0.99})
        process.catch_up()
        assert caplog.text.count("--task regression") == 1
    for _ in range(3):
        for _ in range(12):
            world.send("events", json.dumps("text"))
        process.catch_up()
        assert caplog.text.count("check --format") == 1
    process.kill()
