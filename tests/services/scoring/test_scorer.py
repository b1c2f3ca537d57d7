"""Scorers that follow a service on in-process topics, asked through their ASGI interface."""

import asyncio
import json
import random
import threading
import time
from contextlib import ExitStack

import pytest
from jsonschema import Draft202012Validator

import streambls
from streambls.storage import dumps
from streambls_services.scoring import replica as replica_module
from streambls_services.scoring.app import App
from streambls_services.scoring.metrics import ScorerMetrics
from streambls_services.scoring.replica import LiveReplica
from streambls_services.scoring.scorer import MOST_GATHERED, Scorer
from streambls_services.settings import Settings
from streambls_services.state.control import ReplaceModel
from streambls_services.state.history import model_at
from streambls_services.state.layout import ShardId
from streambls_services.transport.errors import Unavailable
from streambls_services.transport.in_process import InProcessTransport
from tests.services.worker.simulation import DEFAULT_MODEL, World, eventually
from tests.services.worker.test_protocol import command

WRITING_CALLS = {"write", "commit", "transactional_writer", "join", "delete_records", "create_topic"}


class Client:
    def __init__(self, world, resources, token=None):
        self.calls, self.is_cut_off, stop = set(), False, threading.Event()
        transport = InProcessTransport(world.cluster, self._note)
        task = world.settings.get("task", "classification")
        shard_ids = ShardId.all_of(transport, "streambls")
        self.replicas = [LiveReplica(Settings(), transport, shard_id, task) for shard_id in shard_ids]
        self.metrics = ScorerMetrics("streambls", self.replicas)
        self._app = App(Scorer(self.replicas), self.metrics, token)
        for replica in self.replicas:
            (thread := threading.Thread(target=replica.run, args=[stop])).start()
            resources.callback(thread.join)
        resources.callback(stop.set)

    def await_fresh(self):
        now = time.monotonic()
        eventually(lambda: all(each.view and each.fresh_at > now for each in self.replicas))
        return self

    def post(self, body, query="", **more):
        return asyncio.run(self.call(body, query, **more))

    async def call(self, body, query="", path="/predict", method="POST", headers=()):
        body, sent = body if isinstance(body, bytes) else json.dumps(body).encode(), []
        parts = [body[start : start + 65536] for start in range(0, len(body) + 1, 65536)]

        async def receive():
            return {"body": parts.pop(0), "more_body": bool(parts)}

        async def send(message):
            sent.append(message)

        scope = {"path": path, "method": method, "query_string": query.encode(), "headers": headers}
        await self._app(scope, receive, send)
        is_json = (b"content-type", b"application/json") in sent[0]["headers"]
        return sent[0]["status"], json.loads(sent[1]["body"]) if is_json else sent[1]["body"].decode()

    def metric(self, name):
        return self.metrics.registry.get_sample_value(
            f"streambls_{name}", {"model": "streambls", "shard": "0"}
        )

    def _note(self, call):
        self.calls.add(call)
        if self.is_cut_off:
            raise Unavailable("no answer")


@pytest.fixture
def follow(monkeypatch):
    for name in "POLL_SECONDS", "CONFIRM_SECONDS", "RETRY_SECONDS":
        monkeypatch.setattr(replica_module, name, 0.01)
    with ExitStack() as resources:
        yield lambda world, **more: Client(world, resources, **more)


def payment(rng, number):
    card = rng.randrange(30)
    return {"id": f"p{number}", "card": f"c{card}", "amount": rng.gauss(card, 5), "secret": number % 2}


def teach(world, rng, numbers, partitions=1):
    """Each label follows a few events late."""
    for number in numbers:
        world.time += 0.01
        event = payment(rng, number)
        world.send("events", event, number % partitions, key=b"k%d" % (number % (2 * partitions)))
        label = int(event["amount"] > 10) if world.settings.get("task") is None else event["amount"] / 2
        world.send("labels", {"id": event["id"], "label": label}, time=world.time + 0.035)
    # These end the round of held labels, which the next event would else be served after.
    world.time += 1
    for partition in range(partitions):
        world.send("events", {"id": f"end {number} {partition}"}, partition)


def as_the_owner_says(world, owner, event, partition=0, key=None):
    world.send("events", event, partition, key=key)
    owner.catch_up()
    [record] = [each for each in world.read() if each["id"] == event["id"]]
    del record["source"]
    return record


def nearly(value):
    if isinstance(value, dict):
        return {name: nearly(each) for name, each in value.items()}
    return list(map(nearly, value)) if isinstance(value, list) else pytest.approx(value, abs=1e-6)


@pytest.fixture
def taught(tmp_path):
    world = World(tmp_path, partitions=1)
    teach(world, random.Random(0), range(30))
    owner = world.start()
    owner.catch_up()
    yield world, owner
    owner.kill()


@pytest.mark.parametrize(
    "settings",
    [
        {"alert_rate": 0.1, "reasons": 2},
        {"task": "regression", "quantiles": [0.5, 0.9]},
        {"sharding": "partition"},
        {"sharding": "key"},
        {"sharding": "key", "task": "regression"},
    ],
    ids=str,
)
def test_an_answer_is_the_owners_at_its_position_and_changes_nothing(tmp_path, follow, settings):
    count, rng = 2 if "sharding" in settings else 1, random.Random(0)
    world = World(tmp_path, partitions=count, ignore=["secret"], **DEFAULT_MODEL, **settings)
    owners = [world.start(shard) for shard in range(count)]
    client = None
    for turn in range(3):
        teach(world, rng, range(200 * turn, 200 * turn + 200), count)
        for owner in owners:
            owner.catch_up()
        client = (client or follow(world)).await_fresh()
        for shard, owner in enumerate(owners):
            event = payment(rng, 10_000 + 10 * turn + shard)
            state = dumps(client.replicas[shard].view.shard.state)
            query = f"partition={shard}" if settings.get("sharding") == "partition" else f"key=k{shard}"
            status, (_, answer, again) = client.post([payment(rng, 0) | {"new": 1}, event, event], query)
            assert (status, answer) == (200, again)
            assert dumps(client.replicas[shard].view.shard.state) == state
            place = answer.pop("shard"), answer.pop("journal_position")
            assert place == (shard, owner.owner.keeper.journal.position)
            expected = as_the_owner_says(world, owner, event, shard, b"k%d" % shard)
            assert answer == nearly(expected)
    assert answer["model_version"] > 200
    assert owner.catch_up().entities >= 30
    assert not client.calls & WRITING_CALLS
    assert all(each.view.shard.state.recent is None for each in client.replicas)


def test_no_event_sees_those_that_are_scored_beside_it(tmp_path, follow):
    world, rng = World(tmp_path, partitions=1, time_field="at", **DEFAULT_MODEL), random.Random(0)
    at, last = world.time, {}
    for number in range(1500):
        at, card = at + rng.expovariate(1 / 20), f"c{rng.randrange(30)}"
        world.send("events", {"id": number, "at": at, "card": card, "label": at - last.get(card, 0) < 400})
        last[card] = at
    world.run()
    client = follow(world).await_fresh()
    events = [{"at": at + seconds, "card": card} for seconds in (3000, 1, 1)]
    _, (late, soon, again) = client.post(events)
    assert soon == again == client.post(events[1])[1]
    assert (late["prediction"], soon["prediction"]) == (False, True)


def test_it_follows_an_import_and_new_settings(taught, follow):
    world, owner = taught
    client = follow(world).await_fresh()
    model = streambls.OSELMClassifier(n_hidden=8)
    model.learn_one({"amount": 1.0}, "imported")
    command(world, owner, ReplaceModel(dumps(model)))
    _, answer = client.await_fresh().post({"ref": "r", "amount": 2})
    assert (answer["id"], answer["prediction"]) == (None, "imported")
    assert answer["model_version"] == answer["model_epoch"] == 1
    owner.kill()
    world.run(id_field="ref")
    assert client.await_fresh().post({"ref": "r", "amount": 2})[1]["id"] == "r"


def test_it_follows_a_rollback(taught, follow):
    world, owner = taught
    client = follow(world).await_fresh()
    world.time += 3600
    teach(world, random.Random(1), range(30, 60))
    owner.catch_up()
    _, then = client.await_fresh().post({"amount": 3})
    kept = model_at(world.transport, owner.shard_id, 1000 * world.time)
    teach(world, random.Random(2), range(60, 90))
    owner.catch_up()
    assert client.await_fresh().post({"amount": 3})[1]["model_version"] == 90
    command(world, owner, ReplaceModel(dumps(kept.model)))
    _, now = client.await_fresh().post({"amount": 3})
    assert (now["model_version"], now["model_epoch"]) == (60, 1)
    assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-6)


def test_it_answers_through_an_outage_and_loads_again_if_the_journal_was_trimmed_meanwhile(taught, follow):
    world, owner = taught
    client = follow(world).await_fresh()
    _, before = client.post({"amount": 3})
    client.is_cut_off = True
    eventually(lambda: client.replicas[0].trouble)
    teach(world, random.Random(1), range(30, 60))
    owner.catch_up()
    owner.owner.finish()
    world.time += 60
    owner.catch_up()
    eventually(lambda: client.metric("score_staleness_seconds") > 0.2)
    assert client.post({"amount": 3}) == (200, before)
    assert client.post(b"", path="/readyz", method="GET") == (200, "ok\n")
    client.is_cut_off = False
    assert client.await_fresh().post({"amount": 3})[1]["model_version"] == 60
    assert client.metric("score_loads_total") == 2


def test_a_model_that_has_strayed_is_replaced_by_the_next_snapshot(taught, follow, monkeypatch):
    monkeypatch.setattr(replica_module, "REALIGN_SECONDS", 0)
    world, owner = taught
    client = follow(world).await_fresh()
    for loads, numbers in (1, range(30, 40)), (2, range(40, 50)):
        if loads == 2:
            client.replicas[0].view.shard.model.learn_one({"amount": 100.0}, 0)
        teach(world, random.Random(1), numbers)
        owner.catch_up()
        owner.owner.finish()
        assert client.await_fresh().await_fresh().metric("score_loads_total") == loads
    assert client.post({})[1]["model_version"] == 50


def test_it_is_not_ready_until_every_shard_has_started_and_then_needs_one_chosen(tmp_path, follow):
    world = World(tmp_path, partitions=2, sharding="partition")
    world.run(0)
    client = follow(world)
    assert client.post({}, "partition=0")[0] == client.post(b"", path="/readyz", method="GET")[0] == 503
    world.run(1)
    assert client.await_fresh().post({})[1]["field"] == "key"
    world.cluster.grow_topic("events", 5)
    world.run(0)
    client.await_fresh()
    for key in range(10):
        world.transport.writer().write("events", [b'{"id": %d}' % key], [b"\xff %d" % key])
    world.run(0), world.run(1)
    for each in world.read():
        assert client.post({}, f"key=%FF+{each['id']}")[1]["shard"] == each["source"]["partition"] % 2


def test_bad_input_gets_a_4xx_that_says_where_and_spoils_no_other_request(taught, follow):
    client = follow(taught[0]).await_fresh()
    cases = [
        (b"{", "", 400, "truncated"),
        (b"[{}", "", 400, "truncated"),
        (b"\xff", "", 400, "JSON"),
        (b"", "", 400, "truncated"),
        (b"[" * 900_000, "", 400, "nested"),
        (b'{"a":' * 20_000 + b"1" + b"}" * 20_000, "", 413, "nested"),
        ([{}, 3], "", 400, '"index": 1'),
        ({"amount": "12,5"}, "", 422, "'amount'"),
        ([{"amount": "12,5"}] * 200, "", 422, '"index": 0'),
        ({"id": ["a"]}, "", 422, "'id'"),
        ({"note": "x" * 600_000}, "", 413, "bytes"),
        ({"note": "x" * 2_000_000}, "", 413, "body"),
        ([{}] * 1001, "", 413, "1,000 events"),
        ({}, "partition=-1", 400, '"field": "partition"'),
        ({}, "shard=0", 400, '"field": "shard"'),
    ]

    async def all_at_once():
        return await asyncio.gather(*(client.call(*case[:2]) for case in cases), client.call({"amount": 3}))

    *refused, good = asyncio.run(all_at_once())
    for (status, body), (*_, wanted, words) in zip(refused, cases, strict=True):
        assert (status, words in json.dumps(body)) == (wanted, True), body
    assert good == client.post({"amount": 3})
    assert client.post([]) == (200, [])
    assert [client.post({}, method="GET")[0], client.post({}, path="/")[0]] == [405, 404]


def test_requests_that_come_a_turn_apart_are_scored_together(taught, follow, monkeypatch):
    client, sizes = follow(taught[0]).await_fresh(), []
    [replica] = client.replicas
    score = replica.score
    monkeypatch.setattr(replica, "score", lambda *given: sizes.append(len(given[0])) or score(*given))

    async def trickle():
        calls = []
        for number in range(150):
            calls.append(asyncio.create_task(client.call({"id": number})))
            await asyncio.sleep(0)
        return await asyncio.gather(*calls)

    assert [answer["id"] for _, answer in asyncio.run(trickle())] == list(range(150))
    assert sizes == [MOST_GATHERED, 150 - MOST_GATHERED]


def test_a_token_guards_predictions(taught, follow):
    client = follow(taught[0], token="s3cret").await_fresh()
    given = [None, b"Bearer s3cre", b"Basic s3cret", b"Bearer \xff", b"bearer s3cret"]
    statuses = [client.post({}, headers=[(b"authorization", each)] if each else [])[0] for each in given]
    assert statuses == [401, 401, 401, 401, 200]


def test_answers_fit_the_openapi_description(taught, follow):
    client = follow(taught[0]).await_fresh()
    _, description = client.post(b"", path="/openapi.json", method="GET")
    for body in {"amount": 1}, [{"amount": 1}], [{"amount": "1,5"}]:
        status, answer = client.post(body)
        response = description["paths"]["/predict"]["post"]["responses"][str(status)]
        validator = Draft202012Validator(description | response["content"]["application/json"]["schema"])
        assert validator.is_valid(answer)
        assert not validator.is_valid({"prediction": 1})
