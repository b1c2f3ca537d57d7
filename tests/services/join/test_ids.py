import numpy as np

from streambls import storage
from streambls_services.join import ids
from streambls_services.join.ids import NUMBER, IdLog, digests_of, new_entries


def test_log_finds_what_a_dict_would_through_removals_growth_and_storing(monkeypatch):
    monkeypatch.setattr(ids, "LEAST_ROOM", 1)
    random, digests = np.random.default_rng(0), digests_of(map(str, range(500)))
    # Half of them share their first word, and so their slot, and differ only in the second.
    digests[::2, 0] = 7
    log, newest, number = IdLog(NUMBER + 1), {}, 0
    for turn in range(200):
        added = random.integers(500, size=random.integers(30))
        numbers = np.arange(number, number := number + len(added))
        log.append(new_entries(digests[added], turn, numbers=numbers))
        newest.update(zip(added.tolist(), numbers.tolist(), strict=True))
        removed = [newest.pop(id_) for id_ in random.integers(500, size=20).tolist() if id_ in newest]
        log.remove(np.flatnonzero(np.isin(log.entries[:, NUMBER], removed)))
        if turn % 50 == 49:
            log = storage.loads(storage.dumps(log))
        found = {id_: log.entries[place, NUMBER] for id_, place in enumerate(log.find(digests)) if place >= 0}
        assert found == newest
