"""What any store does, seen through create, send, get, history and find alone."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import statechart
from tests.helpers import chart
from tests.store.charts import DAY, counter, payment, refusal

RIGHT = {"amount": 100}
both_models = pytest.mark.parametrize("datamodel", ["python", "ecmascript"])


@both_models
def test_a_lifecycle(store, clock, datamodel):
    created = store.create(payment(datamodel), "p", data={"amount": 7}, actor="shop")
    assert (created.states, created.version, created.done, created.duplicate) == (
        {"created"},
        1,
        False,
        False,
    )
    start = clock()
    clock.advance(5)
    assert store.send("p", "authorize", {"amount": 7}, actor="bank").states == {"authorized"}
    last = store.send("p", "capture", actor="alice", roles=["reviewer"])
    assert (last.states, last.version, last.done) == ({"captured"}, 3, True)
    found = store.get("p")
    assert (found.id, found.chart, found.version, found.states) == ("p", "payment", 3, {"captured"})
    assert (found.data, found.done, found.output) == ({"amount": 7, "notes": 0}, True, {"paid": 7})
    assert [(e.version, e.event, e.data, e.actor, e.at, e.states, e.refused) for e in store.history("p")] == [
        (1, None, {"amount": 7}, "shop", start, {"created"}, None),
        (2, "authorize", {"amount": 7}, "bank", start + 5, {"authorized"}, None),
        (3, "capture", None, "alice", start + 5, {"captured"}, None),
    ]


def test_sending_never_creates(store):
    for call in (
        lambda: store.send("ghost", "go"),
        lambda: store.get("ghost"),
        lambda: store.history("ghost"),
    ):
        with pytest.raises(statechart.NotFound) as caught:
            call()
        assert caught.value.id == "ghost"


def test_an_instance_may_finish_as_it_starts(store):
    assert store.create(chart('<final id="end"/>'), "i").done
    assert refusal(store.send, "i", "go").reason == "terminal"


@pytest.mark.parametrize(
    ("event", "options", "reason", "status"),
    [
        ("authorize", {}, "no_transition", 409),
        ("capture", {}, "role", 403),
        ("capture", {"roles": ["review", "guest"]}, "role", 403),
        ("expire", {"roles": ["admin"]}, "role", 403),
        ("void", {"expected_version": 1}, "stale", 409),
        ("void", {"expected_version": 3}, "stale", 409),
        ("void", {"expected_version": 0}, "stale", 409),
        ("void", {"key": "first"}, "key_reused", 422),
        ("done.state.open", {}, "reserved", 403),
        ("done.invoke.x", {}, "reserved", 403),
        ("error.execution", {}, "reserved", 403),
        ("error.communication", {}, "reserved", 403),
        ("error.platform.more", {}, "reserved", 403),
    ],
)
def test_a_refusal_changes_nothing_and_is_journalled(store, event, options, reason, status):
    store.create(payment(), "p")
    store.send("p", "authorize", RIGHT, key="first")
    before = store.get("p")
    refused = refusal(store.send, "p", event, actor="eve", **options)
    assert (refused.reason, refused.status) == (reason, status)
    assert (refused.states, refused.version) == ({"authorized"}, 2)
    assert {"note", "void"} <= set(refused.allowed)
    after = store.get("p")
    assert (after.version, after.states, after.data) == (2, before.states, before.data)
    last = store.history("p")[-1]
    assert (last.event, last.actor, last.refused, last.version) == (event, "eve", reason, 2)


def test_allowed_is_for_the_sender(store):
    store.create(payment(), "p")
    store.send("p", "authorize", RIGHT)
    assert refusal(store.send, "p", "what").allowed == ["note", "void"]
    assert refusal(store.send, "p", "what", roles=["admin"]).allowed == ["capture", "note", "void"]


@both_models
def test_a_false_guard(store, datamodel):
    store.create(payment(datamodel), "p")
    refused = refusal(store.send, "p", "authorize", {"amount": 1})
    assert (refused.reason, refused.status, refused.states) == ("guard", 409, {"created"})


def test_a_guard_that_changes_data_leaves_no_trace_when_refused(store):
    body = """<datamodel><data id="n" expr="0"/></datamodel>
        <state id="a"><transition event="go" cond="++n > 1" target="b"/><transition event="stay"/></state>
        <state id="b"/>"""
    store.create(chart(body, "ecmascript"), "i")
    assert [refusal(store.send, "i", "go").reason for _ in range(3)] == ["guard"] * 3
    store.send("i", "stay")
    assert store.get("i").data == {"n": 0}


def test_a_finished_instance_takes_nothing(store):
    store.create(counter(), "c")
    store.send("c", "stop")
    for event, options in [("add", {}), ("add", {"expected_version": 1}), ("add", {"key": "k"})]:
        refused = refusal(store.send, "c", event, **options)
        assert (refused.reason, refused.status, refused.states) == ("terminal", 409, {"stopped"})
        assert (refused.version, refused.allowed) == (2, [])
    assert [entry.refused for entry in store.history("c")] == [None, None, *["terminal"] * 3]


def test_which_refusal_comes_first(store):
    store.create(payment(), "p")
    store.send("p", "authorize", RIGHT, key="k")
    assert refusal(store.send, "p", "error.platform", key="k", expected_version=9).reason == "key_reused"
    assert refusal(store.send, "p", "error.platform", expected_version=9).reason == "reserved"
    assert refusal(store.send, "p", "capture", expected_version=9).reason == "stale"
    assert refusal(store.send, "p", "unheard", expected_version=9).reason == "stale"
    store.send("p", "capture", roles=["admin"], expected_version=2)
    assert refusal(store.send, "p", "void", key="k").reason == "key_reused"
    assert refusal(store.send, "p", "error.platform", expected_version=9).reason == "terminal"


def test_names_that_only_resemble_reserved_ones_pass(store):
    store.create(chart('<state id="a"><transition event="*"/></state>'), "i")
    for version, name in enumerate(
        ["done", "error", "error.card", "done.statement", "my.error.execution"], 2
    ):
        assert store.send("i", name).version == version


def test_an_id_is_taken_once(store):
    store.create(payment(), "p", data={"amount": 1})
    refused = refusal(store.create, counter(), "p")
    assert (refused.reason, refused.status, refused.states, refused.version) == (
        "exists",
        409,
        {"created"},
        1,
    )
    assert store.get("p").data["amount"] == 1


def test_create_is_retried_by_key(store):
    store.create(payment(), "p", data={"amount": 1, "notes": 2}, key="k")
    store.send("p", "note")
    again = store.create(payment(), "p", data={"notes": 2, "amount": 1}, key="k")
    assert (again.duplicate, again.version, again.states) == (True, 1, {"created"})
    assert refusal(store.create, payment(), "p", data={"amount": 2}, key="k").reason == "key_reused"
    assert refusal(store.create, payment(), "p", key="other").reason == "exists"
    assert refusal(store.send, "p", "note", key="k").reason == "key_reused"


def test_a_repeat_gets_the_first_receipt(store):
    store.create(payment(), "p")
    first = store.send(
        "p", "authorize", {"amount": 100, "card": {"a": 1, "b": 2}}, key="k", expected_version=1
    )
    store.send("p", "capture", roles=["admin"])
    again = store.send(
        "p", "authorize", {"card": {"b": 2, "a": 1}, "amount": 100}, key="k", expected_version=1
    )
    assert (first.duplicate, again.duplicate) == (False, True)
    assert (again.states, again.version, again.done, again.lamport) == (
        {"authorized"},
        2,
        False,
        first.lamport,
    )
    assert store.get("p").version == len(store.history("p")) == 3


@pytest.mark.parametrize(
    ("first", "second"), [({"a": 1}, {"a": 2}), (None, {}), ([1, 2], [2, 1]), (1, True), ("1", 1), (0, None)]
)
def test_other_data_under_one_key(store, first, second):
    store.create(counter(), "c")
    store.send("c", "add", first, key="k")
    assert refusal(store.send, "c", "add", second, key="k").reason == "key_reused"


def test_a_key_belongs_to_one_instance(store):
    for id in "ab":
        store.create(counter(), id)
        assert not store.send(id, "add", key="k").duplicate


def test_a_refusal_uses_up_no_key(store):
    store.create(payment(), "p")
    assert refusal(store.send, "p", "void", key="k").reason == "no_transition"
    assert not store.send("p", "authorize", RIGHT, key="k").duplicate


def test_of_racing_callers_with_one_key_one_runs_the_step(store):
    store.create(counter(), "c")
    barrier = threading.Barrier(6)

    def send(_):
        barrier.wait()
        return store.send("c", "add", key="k")

    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(send, range(6)))
    assert sorted((r.duplicate, r.version) for r in receipts) == [(False, 2), *[(True, 2)] * 5]
    assert store.get("c").data == {"count": 1}


def test_of_racing_callers_with_one_version_one_wins(store):
    store.create(counter(), "c")

    def send(_):
        try:
            return store.send("c", "add", expected_version=1).version
        except statechart.Refused as refused:
            return refused.reason

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(send, range(6)), key=str) == [2, *["stale"] * 5]


@both_models
def test_guards_see_the_sender(store, datamodel):
    body = """<state id="a"><transition event="go" cond="_event.actor == 'ann'" target="b"/></state>
        <state id="b"><transition event="go" cond="_event.roles[0] == 'boss'" target="a"/></state>"""
    store.create(chart(body, datamodel), "i")
    assert refusal(store.send, "i", "go", actor="bob").reason == "guard"
    store.send("i", "go", actor="ann")
    assert store.send("i", "go", roles=["boss"]).states == {"a"}


def test_a_barred_transition_is_skipped_for_the_next(store):
    body = """<state id="a"><transition event="go" sc:roles="boss" target="b"/><transition event="go" target="c"/>
        </state><state id="b"/><state id="c"/>"""
    store.create(chart(body), "i")
    assert store.send("i", "go").states == {"c"}


def test_the_lamport_clock(store):
    assert store.create(counter(), "c").lamport == 1
    assert store.send("c", "add", lamport=41).lamport == 42
    assert store.send("c", "add", lamport=3).lamport == 43
    refusal(store.send, "c", "what", lamport=1000)
    assert store.send("c", "add").lamport == 44
    assert [entry.lamport for entry in store.history("c")] == [1, 42, 43, 43, 44]


def test_a_missing_guard_undoes_the_whole_step(store):
    body = """<datamodel><data id="n" expr="0"/></datamodel>
        <state id="a"><transition event="go" cond="true" target="b"><assign location="n" expr="1"/></transition>
          <transition event="stay" cond="true"/></state>
        <state id="b"><transition target="c"/></state><state id="c"/>"""
    store.create(chart(body, missing_guard="refuse"), "i")
    refused = refusal(store.send, "i", "go")
    assert (refused.reason, refused.status, refused.states, refused.version) == (
        "missing_guard",
        409,
        {"a"},
        1,
    )
    assert store.send("i", "stay").states == {"a"}
    assert store.get("i").data == {"n": 0}


@both_models
def test_a_broken_guard_never_approves(store, datamodel):
    body = """<state id="review">
          <transition event="decide" cond="_event.data['risk']['score'] > 5" target="rejected"/>
          <transition event="decide" target="approved"/>
        </state><final id="approved"/><final id="rejected"/>"""
    store.create(chart(body, datamodel), "i")
    with pytest.raises(statechart.StepFailed) as caught:
        store.send("i", "decide", {}, key="k")
    assert (caught.value.line, "score" in caught.value.expression) == (2, True)
    assert (store.get("i").states, store.get("i").version) == ({"review"}, 1)
    assert store.send("i", "decide", {"risk": {"score": 9}}, key="k").states == {"rejected"}


def test_an_error_that_the_chart_handles_is_a_step(store):
    body = """<state id="a"><transition event="go" cond="1 / 0" target="b"/>
        <transition event="error.execution" target="c"/></state><state id="b"/><state id="c"/>"""
    store.create(chart(body), "i")
    assert store.send("i", "go").states == {"c"}


def test_a_start_that_fails_creates_nothing(store):
    with pytest.raises(statechart.StepFailed):
        store.create(chart('<state id="a"><onentry><log expr="1 / 0"/></onentry></state>'), "i")
    with pytest.raises(statechart.NotFound):
        store.get("i")
    assert store.create(counter(), "i").version == 1


def test_a_step_over_a_limit_stores_nothing(store):
    body = """<state id="a"><transition event="spin" target="b"/><transition event="stay"/></state>
        <state id="b"><transition target="b"/></state>"""
    store.create(chart(body, limits=statechart.Limits(microsteps=50, event_bytes=1000)), "i")
    for event, data, limit in [("spin", None, "microsteps"), ("stay", "x" * 2000, "event_bytes")]:
        with pytest.raises(statechart.StepFailed, match=limit):
            store.send("i", event, data)
    assert store.send("i", "stay").version == 2


def test_no_payment_gets_in_on_day_31(store, clock):
    store.create(payment(), "p")
    clock.advance(31 * DAY)
    refused = refusal(store.send, "p", "authorize", RIGHT)
    assert (refused.reason, refused.states, refused.version) == ("terminal", {"expired"}, 2)
    assert store.get("p").states == {"expired"}
    assert [(e.event, e.refused) for e in store.history("p")[1:]] == [
        ("expire", None),
        ("authorize", "terminal"),
    ]


def test_overdue_timers_fire_in_order_of_deadline(store, clock):
    body = """<datamodel><data id="seen" expr="[]"/></datamodel>
        <state id="a">
          <onentry><send event="t.late" delay="2h"/><send event="t.early" delay="1h"/>
            <send event="unheard" delay="90m"/><send event="t.never" delay="1h" id="x"/><cancel sendid="x"/></onentry>
          <transition event="t"><assign location="seen" expr="seen + [_event.name]"/></transition>
        </state>"""
    store.create(chart(body), "i")
    clock.advance(DAY)
    assert store.send("i", "t.mine").version == 5
    assert store.get("i").data == {"seen": ["t.early", "t.late", "t.mine"]}


def test_a_timer_makes_a_view_stale(store, clock):
    body = """<state id="a"><onentry><send event="t" delay="1h"/></onentry><transition event="t" target="b"/>
        <transition event="go"/></state><state id="b"><transition event="go"/></state>"""
    store.create(chart(body), "i")
    clock.advance(3600)
    refused = refusal(store.send, "i", "go", expected_version=1)
    assert (refused.reason, refused.states, refused.version) == ("stale", {"b"}, 2)


def test_data_keeps_its_types_and_is_never_shared(store):
    body = """<datamodel><data id="kept"/></datamodel>
        <state id="a"><transition event="keep"><assign location="kept" expr="_event.data"/></transition></state>"""
    data = {"sum": Decimal("0.10"), "at": datetime(2030, 1, 1, tzinfo=UTC), "t": (1, 2), "s": {3}, "n": 2**80}
    data |= {"text": "a\0'%s?é\ud800", "f": 1e22, "list": [1]}
    store.create(chart(body), "i")
    store.send("i", "keep", data, key="k")
    assert store.send("i", "keep", data, key="k").duplicate
    data["list"].append(2)
    store.get("i").data["kept"]["list"].append(3)
    assert store.get("i").data["kept"] == store.history("i")[-1].data == data | {"list": [1]}
    assert str(store.get("i").data["kept"]["sum"]) == "0.10"


def test_ids_keys_and_actors_are_only_text(store):
    for text in ["a'; DROP TABLE x; --", "100% ?", "ünï/çode 😀", "A", "a", " a"]:
        store.create(counter(), text)
        store.send(text, "add", actor=text, key=text)
        assert (store.get(text).id, store.get(text).version, store.history(text)[-1].actor) == (text, 2, text)


@pytest.mark.parametrize("bad", ["", "a\0b", "a\nb", "x" * 513, 7, None])
def test_a_bad_id_or_name_is_an_error_of_ours(store, bad):
    store.create(counter(), "c")
    for call in (
        lambda: store.create(counter(), bad),
        lambda: store.send(bad, "add"),
        lambda: store.send("c", bad),
    ):
        with pytest.raises(statechart.UsageError):
            call()


SCHEMA = """<state id="a">
  <transition event="pay" sc:roles="payer" target="b"
    sc:schema='{"type": "object", "required": ["amount"], "properties": {"amount": {"type": "number", "minimum": 1}}}'/>
</state><state id="b"/>"""


@pytest.mark.parametrize("data", [None, {}, {"amount": "5"}, {"amount": 0}, {"amount": True}, [1]])
def test_data_that_misses_the_schema_is_refused(store, data):
    store.create(chart(SCHEMA), "i")
    refused = refusal(store.send, "i", "pay.now", data, roles=["payer"], key="k")
    assert (refused.reason, refused.status) == ("invalid_data", 422)
    assert store.history("i")[-1].refused == "invalid_data"
    assert store.send("i", "pay", {"amount": Decimal("1.50")}, roles=["payer"], key="k").states == {"b"}


def test_the_schema_is_no_concern_of_a_sender_who_would_not_be_heard(store):
    store.create(chart(SCHEMA), "i")
    assert refusal(store.send, "i", "pay", {}).reason == "role"
    store.send("i", "pay", {"amount": 1}, roles=["payer"])
    assert refusal(store.send, "i", "pay", {}, roles=["payer"]).reason == "no_transition"


def test_an_event_forwarded_to_a_child_is_taken(store):
    body = """<state id="a"><invoke id="kid" autoforward="true"><content>
          <scxml datamodel="python"><state id="x"><transition event="finish" target="y"/></state><final id="y"/></scxml>
        </content></invoke><transition event="done.invoke.kid" target="b"/></state><state id="b"/>"""
    store.create(chart(body), "i")
    assert store.send("i", "other").version == 2
    assert store.send("i", "finish").states == {"b"}


def test_an_instance_stays_on_the_chart_it_began_with(store):
    for id in ("old", "new"):
        store.create(
            chart(f'<state id="a"><transition event="go" target="{id}"/></state><state id="{id}"/>'), id
        )
    assert [store.send(id, "go").states for id in ("old", "new")] == [{"old"}, {"new"}]


def test_find(store, clock):
    def ids(**query):
        return sorted(instance.id for instance in store.find(**query))

    for id in "abc":
        store.create(payment(), id)
    store.create(counter(), "n")
    store.send("a", "authorize", RIGHT)
    clock.advance(7200)
    store.send("b", "authorize", RIGHT)
    store.send("a", "note")  # which does not leave the state
    hour = timedelta(hours=1)
    assert ids() == ["a", "b", "c", "n"]
    assert ids(chart="payment") == ids(state="open") == ids(state="open", older_than=hour) == ["a", "b", "c"]
    assert ids(chart="payment", state="authorized") == ["a", "b"]
    assert ids(chart="payment", state="authorized", older_than=hour) == ["a"]
    assert ids(chart="counter", state="authorized") == ids(chart="none") == ids(state="none") == []
    store.send("a", "capture", roles=["admin"])
    assert (ids(state="captured"), ids(state="open")) == (["a"], ["b", "c"])
