"""`connection=` and hooks, with every kind of connection."""

import asyncio
import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import django
import psycopg
import pytest
import sqlalchemy
from django.conf import settings
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import statechart
from tests.databases import raw_connection, sql
from tests.helpers import chart
from tests.store.charts import counter, ids, refusal

REVIEW = """<state id="review"><onentry><send event="reject" delay="1d"/></onentry>
    <transition event="reject" target="rejected"><send type="outbox" event="mail"/></transition>
    <transition event="poke"/></state>
  <final id="rejected" sc:hook="revoke"/>"""


class Base(orm.DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    text: orm.Mapped[str] = orm.mapped_column(primary_key=True)


@pytest.fixture(autouse=True)
def notes(url):
    sql(url, "CREATE TABLE notes (text TEXT PRIMARY KEY)")
    return lambda: sorted(text for (text,) in sql(url, "SELECT text FROM notes"))


def write(connection, text):
    statement = f"INSERT INTO notes VALUES ('{text}')"
    if isinstance(connection, orm.Session):
        connection.add(Note(text=text))  # which is written only at the next flush
    elif isinstance(connection, sqlalchemy.Connection):
        connection.exec_driver_sql(statement)
    else:
        connection.cursor().execute(statement)


def settings_of(url):
    return psycopg.conninfo.conninfo_to_dict(url)


def engine_of(url, create=sqlalchemy.create_engine, driver="psycopg"):
    if not url.startswith("postgres"):
        return create(f"sqlite{'' if create is sqlalchemy.create_engine else '+aiosqlite'}:///{url}")
    options = settings_of(url)
    if driver == "asyncpg":
        options["server_settings"] = {"search_path": options.pop("options").rpartition("=")[2]}
        options["database"] = options.pop("dbname")
    return create(f"postgresql+{driver}://", connect_args=options)


# Each of these calls `work(connection)` in a transaction, and then commits it or rolls it back.


def in_driver(url, work, commit):
    with contextlib.closing(raw_connection(url)) as connection:
        connection.row_factory = lambda *_: lambda *_: 1 / 0  # not for the store to use
        work(connection)
        connection.commit() if commit else connection.rollback()


def in_sqlalchemy(open):
    def run(url, work, commit):
        engine = engine_of(url)
        with open(engine) as connection:
            work(connection)
            connection.commit() if commit else connection.rollback()
        engine.dispose()

    return run


def in_async_sqlalchemy(open, driver):
    async def run(url, work, commit):
        engine = engine_of(url, create_async_engine, driver)
        try:
            async with open(engine) as connection:
                await connection.run_sync(work)
                await (connection.commit() if commit else connection.rollback())
        finally:
            await engine.dispose()

    return lambda *arguments: asyncio.run(run(*arguments))


@contextlib.contextmanager
def django_connection(url):
    from django.db import connections
    from django.db.utils import ConnectionHandler

    if not settings.configured:
        settings.configure()
        django.setup()
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url}
    if url.startswith("postgres"):
        options = settings_of(url)
        database = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": options.pop("dbname"),
            "OPTIONS": options,
        }
    connections["own"] = ConnectionHandler({"default": {}, "own": database})["own"]
    try:
        yield connections["own"]
    finally:
        connections["own"].close()
        del connections["own"]


def in_django(url, work, commit):
    from django.db import transaction

    with django_connection(url) as connection, transaction.atomic("own"):
        work(connection)
        transaction.set_rollback(not commit, "own")


KINDS = {
    "driver": in_driver,
    "sqlalchemy": in_sqlalchemy(sqlalchemy.Engine.connect),
    "session": in_sqlalchemy(orm.Session),
    "async-psycopg": in_async_sqlalchemy(AsyncSession, "psycopg"),
    "async-asyncpg": in_async_sqlalchemy(lambda engine: engine.connect(), "asyncpg"),
    "async-session-asyncpg": in_async_sqlalchemy(AsyncSession, "asyncpg"),
    "django": in_django,
}


@pytest.fixture(params=KINDS)
def transact(request, url):
    return lambda work, commit=True: KINDS[request.param](url, work, commit)


def test_the_caller_alone_commits(connect, transact, notes):
    store = connect(hooks={"revoke": lambda connection, instance: write(connection, "hook")})
    store.create(counter(), "c")
    other = connect()

    def work(connection):
        assert store.send("c", "add", {"%s": "?"}, key="k", connection=connection).version == 2
        write(connection, "own")
        assert store.send("c", "add", {"%s": "?"}, key="k", connection=connection).duplicate
        refusal(store.send, "c", "what", connection=connection)
        with pytest.raises(statechart.NotFound):
            store.send("ghost", "add", connection=connection)
        store.create(chart(REVIEW), "r", connection=connection)
        assert store.send_many([{"id": "r", "event": "reject"}], connection=connection)[0].done
        assert store.get("c", connection=connection).version == 2
        assert store.get("r", version=1, connection=connection).states == {"review"}
        assert len(store.history("c", connection=connection)) == 3
        assert ([i.version for i in other.find()], notes()) == ([1], [])

    transact(work, commit=False)
    assert ([i.version for i in store.find()], notes(), list(store.messages())) == ([1], [], [])
    assert len(store.history("c")) == 1
    transact(work)
    assert ([other.replay(id).version for id in "cr"], notes()) == ([2, 2], ["hook", "own"])
    assert len(list(store.messages())) == 1


def test_a_failed_hook_undoes_its_step_and_nothing_of_the_callers(connect, transact, notes):
    def revoke(connection, instance):
        write(connection, "hook")
        raise OSError("no")

    store = connect(hooks={"revoke": revoke})
    store.create(chart(REVIEW), "r")

    def work(connection):
        write(connection, "before")
        with pytest.raises(statechart.StepFailed, match="revoke"):
            store.send("r", "reject", connection=connection)
        write(connection, "after")
        store.send("r", "poke", connection=connection)

    transact(work)
    assert (store.replay("r").states, notes(), list(store.messages())) == (
        {"review"},
        ["after", "before"],
        [],
    )


def test_a_hook_whose_statement_fails_leaves_the_transaction_usable(connect, transact, notes):
    store = connect(hooks={"revoke": lambda connection, _: [write(connection, "same") for _ in range(2)]})
    store.create(chart(REVIEW), "r")

    def work(connection):
        with pytest.raises(statechart.StepFailed):
            store.send("r", "reject", connection=connection)
        write(connection, "own")

    transact(work)
    assert (store.get("r").version, notes()) == (1, ["own"])


@pytest.mark.parametrize("kind", ["session", "async-psycopg", "django"])
def test_listeners_wait_for_the_frameworks_commit(connect, url, kind):
    store, heard = connect(hooks={"revoke": lambda *_: None}), []
    store.create(chart(REVIEW), "r")
    store.listen(lambda entry: heard.append((entry.event, store.get("r").version)))

    def work(connection):
        for event in ("poke", "reject"):
            store.send("r", event, connection=connection)
        assert heard == []

    KINDS[kind](url, work, False)
    KINDS[kind](url, work, True)
    assert heard == [("poke", 3), ("reject", 3)]


def test_with_no_transaction_to_join_nothing_is_done(store, url):
    store.create(counter(), "c")
    with contextlib.closing(raw_connection(url)) as connection, django_connection(url) as framework:
        setattr(
            connection, *(("autocommit", True) if url.startswith("postgres") else ("isolation_level", None))
        )
        for idle in (connection, framework):
            with pytest.raises(statechart.UsageError, match="begin one"):
                store.send("c", "add", connection=idle)
        connection.execute("BEGIN")
        store.send("c", "add", connection=connection)
        connection.execute("ROLLBACK")
    assert store.get("c").version == 1


def test_a_connection_to_another_database_or_a_closed_one(store, url):
    store.create(counter(), "c")
    closed = raw_connection(url)
    closed.close()
    with contextlib.closing(sqlite3.connect(":memory:")) as foreign:
        for connection in (foreign, closed):
            with pytest.raises(statechart.Error):
                store.send("c", "add", connection=connection)


@pytest.mark.parametrize("commit", [True, False])
def test_a_second_caller_waits_for_the_first_ones_verdict(store, url, commit):
    with contextlib.closing(raw_connection(url)) as connection, ThreadPoolExecutor() as pool:
        for call in (
            lambda **options: store.create(counter(), "c", key="a", **options),
            lambda **options: store.send("c", "add", key="b", **options),
        ):
            call(connection=connection)
            second = pool.submit(call)
            with pytest.raises(TimeoutError):
                second.result(0.1)
            connection.commit() if commit else connection.rollback()
            assert second.result().duplicate == commit
    assert store.replay("c").data == {"count": 1}


def test_a_hook_runs_when_a_timer_drove_the_step(connect, clock, notes):
    store = connect(hooks={"revoke": lambda c, i: write(c, f"{i.id} {min(i.states)} {i.version}")})
    for id in "ab":
        store.create(chart(REVIEW), id)
    clock.advance(86400)
    refusal(store.send, "a", "poke")
    store.tick()
    assert notes() == ["a rejected 2", "b rejected 2"]
    store.replay("a")
    assert len(notes()) == 2


@pytest.mark.parametrize("on_error", ["fail", "continue"])
def test_a_process_without_the_hook_cannot_skip_it(connect, clock, notes, on_error):
    able = connect(hooks={"revoke": lambda connection, _: write(connection, "hook")})
    able.create(chart(REVIEW), "r")
    unable = connect(on_error=on_error)
    assert unable.send("r", "poke").version == 2
    with pytest.raises(statechart.StepFailed, match="needs the hook 'revoke'"):
        unable.send("r", "reject")
    with pytest.raises(statechart.StepFailed, match="needs the hook"):
        unable.create(chart('<state id="a" sc:hook="revoke"/>'), "new")
    clock.advance(86400)
    assert (unable.tick(), ids(unable.find(failing=True)), ids(unable.find())) == (0, ["r"], ["r"])
    assert (able.tick(), notes()) == (1, ["hook"])


async def asynchronous(connection, instance):
    pass


def generator(connection, instance):
    yield


def committing(connection, instance):
    write(connection, "hook")
    connection.commit()


def committing_on_the_way_out(connection, instance):
    with connection if isinstance(connection, sqlite3.Connection) else contextlib.nullcontext():
        write(connection, "hook")
    connection.rollback()


@pytest.mark.parametrize("hook", [asynchronous, generator, committing, committing_on_the_way_out])
def test_a_hook_that_would_break_the_promise_fails_the_step(connect, notes, hook):
    store = connect(hooks={"revoke": hook})
    store.create(chart(REVIEW), "r")
    with pytest.raises(statechart.StepFailed, match="revoke"):
        store.send("r", "reject")
    assert (store.send("r", "poke").version, notes()) == (2, [])


@pytest.mark.parametrize("kind", ["driver", "session", "django"])
def test_a_hook_whose_work_is_quietly_rolled_back_fails_the_step(connect, url, notes, kind):
    def revoke(connection, instance):
        write(connection, "hook")
        if kind == "driver":
            raise psycopg.Rollback
        if kind == "django":
            connection.set_rollback(True)
        else:
            connection.add(Note(text="there"))
            with contextlib.suppress(sqlalchemy.exc.IntegrityError):
                connection.flush()

    def work(connection):
        with pytest.raises(statechart.StepFailed):
            store.send("r", "reject", connection=connection)

    sql(url, "INSERT INTO notes VALUES ('there')")
    store = connect(hooks={"revoke": revoke})
    store.create(chart(REVIEW), "r")
    KINDS[kind](url, work, True)
    assert (store.get("r").version, notes()) == (1, ["there"])


def test_a_hook_may_send_to_another_instance(connect):
    failures, heard = [OSError()], []

    def revoke(connection, instance):
        store.send("c", "add", connection=connection)
        if failures:
            raise failures.pop()

    store = connect(hooks={"revoke": revoke})
    store.create(chart(REVIEW), "r")
    store.create(counter(), "c")
    store.listen(lambda entry: heard.append(entry.instance))
    with pytest.raises(statechart.StepFailed):
        store.send("r", "reject")
    store.send("r", "reject")
    assert (store.replay("c").data, sorted(heard)) == ({"count": 1}, ["c", "r"])


def test_a_hook_named_after_a_state_that_does_not_name_it(connect):
    hooks = {"counting": print}
    with pytest.raises(statechart.UsageError, match="sc:hook"):
        connect(hooks=hooks).create(counter(), "c")
    with pytest.raises(statechart.UsageError, match="sc:hook"):
        connect(hooks=hooks, charts=[counter()])
