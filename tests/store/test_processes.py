"""Many processes at once, some of them killed. STATECHART_TEST_KILLS says how many."""

import collections
import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import time

import statechart
from tests.databases import Cluster
from tests.store import processes
from tests.store.charts import counter, until

KILLS = int(os.environ.get("STATECHART_TEST_KILLS", "8"))

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["tests.store.processes", "psycopg"])


@contextlib.contextmanager
def side_by_side(target, each):
    started = [forks.Process(target=target, args=arguments, daemon=True) for arguments in each]
    for process in started:
        process.start()
    yield
    for process in started:
        process.join()
    assert [process.exitcode for process in started] == [0] * len(started)


def test_a_simultaneous_first_open(url):
    barrier = forks.Barrier(8)
    with side_by_side(processes.open_first, [(url, barrier, number) for number in range(8)]):
        pass
    with statechart.connect(url) as store:
        assert (store.replay("shared").data, store.counts()) == ({"count": 8}, {"counter": {"counting": 9}})


def test_eight_processes_race_ten_thousand_keyed_events(store, url):
    chart, chance = counter(), random.Random(1)
    for number in range(100):
        store.create(chart, f"c{number}")
    events = [(f"c{chance.randrange(100)}", f"k{number}") for number in range(10_000)]
    # A duplicate goes to the next process at the same moment.
    sends = [event for event in events for _ in range(1 + (chance.random() < 0.2))]
    results = forks.Queue()
    with side_by_side(processes.race, [(url, sends[start::8], results) for start in range(8)]):
        receipts = [receipt for _ in range(8) for receipt in results.get(timeout=250)]
    assert sorted((id, key) for key, id, _, duplicate in receipts if not duplicate) == sorted(events)
    assert len({receipt[:3] for receipt in receipts}) == len({receipt[1:3] for receipt in receipts}) == 10_000
    for id, count in collections.Counter(id for id, _ in events).items():
        assert (store.replay(id).data, store.get(id).version) == ({"count": count}, count + 1)


class Crowd:
    """Two writers and two workers."""

    def __init__(self, url, folder):
        self.url, self.folder, self.running = url, folder, {}
        with statechart.connect(url) as store:
            for id in ["ledger", *(f"account-{number}" for number in range(5))]:
                store.create(processes.account(), id)

    def start(self, name):
        ours, theirs = forks.Pipe()
        target = processes.write if name.startswith("writer") else processes.work
        self.running[name] = forks.Process(target=target, args=(self.url, self.folder, name, theirs))
        self.running[name].start()
        assert ours.poll(60)

    def kill(self, name):
        process = self.running.pop(name)
        process.kill()
        process.join()
        return process.exitcode

    def __enter__(self):
        for name in ("writer1", "writer2", "worker1", "worker2"):
            self.start(name)
        return self

    def __exit__(self, *_):
        assert {self.kill(name) for name in list(self.running)} == {-signal.SIGKILL}

    def acknowledged(self):
        return [line for name in ("writer1", "writer2") for line in processes.lines(self.folder / name)]

    def await_progress(self):
        before = len(self.acknowledged()), len(processes.lines(self.folder / "charge"))
        until(lambda: len(self.acknowledged()) > before[0] + 5)
        until(lambda: len(processes.lines(self.folder / "charge")) > before[1])

    def check(self):
        with statechart.connect(self.url, clock=lambda: time.time() + 10) as store:  # every lease is over
            processes.worker(store, self.folder).drain()
            accounts = {i.id: store.replay(i.id).data for i in store.find() if i.id != "ledger"}
            steps = [
                (id, e.key, str(e.version)) for id in accounts for e in store.history(id) if e.event == "pay"
            ]
            signals, left = store.replay("ledger").data["signals"], list(store.messages())
        assert set(self.acknowledged()) <= set(steps), "an acknowledged step was lost"
        assert (
            len({key for _, key, _ in steps}) == len(steps) == sum(data["paid"] for data in accounts.values())
        )
        assert all(data["rung"] == data["paid"] for data in accounts.values()), "a timer was lost or repeated"
        assert signals == len(steps)
        owed = {(id, str(n)) for id, data in accounts.items() for n in range(1, data["paid"] + 1)}
        mails, charges = (processes.lines(self.folder / name) for name in ("mail", "charge"))
        assert sorted(line[:2] for line in set(mails)) == sorted(owed), "a mail was lost, or changed its id"
        for id in accounts:
            firsts = dict.fromkeys(int(number) for instance, number, _ in mails if instance == id)
            assert all(a < b for a, b in itertools.pairwise(firsts)), "out of order"
        assert len({line[:2] for line in charges}) == len(charges), "an unsafe handler ran twice"
        assert {(d.status, d.message.event) for d in left} <= {("ambiguous", "charge")}
        doubtful = {(d.message.instance, str(d.message.data["paid"])) for d in left}
        assert {line[:2] for line in charges} | doubtful == owed
        print(
            f"{len(steps)} payments, {len(mails) - len(owed)} mails repeated, {len(left)} charges ambiguous"
        )


def test_writers_and_workers_are_killed(url, tmp_path):
    chance = random.Random(2)
    with Crowd(url, tmp_path) as crowd:
        for _ in range(KILLS):
            time.sleep(chance.uniform(0, 0.15))
            name = chance.choice(sorted(crowd.running))
            assert crowd.kill(name) == -signal.SIGKILL
            crowd.start(name)
        crowd.await_progress()
    crowd.check()


def test_postgres_is_stopped_at_once(tmp_path):
    with Cluster() as cluster:
        with Crowd(cluster.url, tmp_path) as crowd:
            for _ in range(1 + KILLS // 20):
                crowd.await_progress()
                cluster.crash()
                cluster.start()
            crowd.await_progress()
        crowd.check()
