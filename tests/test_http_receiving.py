"""POSTs to machines and stores, over real connections on loopback."""

import contextlib
import gc
import json
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import statechart
from statechart.integrations.http import BasicHTTP, _receiving
from tests.helpers import chart

RECEIVER = """
<datamodel>
  <data id="seen" expr="[]"/><data id="raw"/><data id="address" expr="_ioprocessors['basichttp'].location"/>
</datamodel>
<state id="open">
  <transition event="note HTTP.POST error">
    <assign location="seen" expr="seen + [[_event.name, _event.data]]"/>
    <assign location="raw" expr="_event.raw"/>
  </transition>
  <transition event="never" cond="False"/>
  <transition event="approve" sc:roles="admin" target="closed"/>
  <transition event="close" target="closed"/>
</state>
<final id="closed"/>"""
NOTE = "_scxmleventname=note"
JSON = {"Content-Type": "application/json"}


def request(url, body="", headers=None, method="POST"):
    parts = urlsplit(url)
    with contextlib.closing(HTTPConnection(parts.netloc, timeout=30)) as connection:
        connection.request(method, url.partition(parts.netloc)[2], body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def status_of(http, sent, end=True):
    with socket.create_connection(("127.0.0.1", http.port), timeout=30) as connection:
        connection.sendall(sent)
        if end:
            connection.shutdown(socket.SHUT_WR)
        return int(connection.recv(100).split()[1])


@pytest.fixture
def http():
    with BasicHTTP(allow=[], max_bytes=10_000) as http:
        yield http


@pytest.fixture
def store(http, tmp_path):
    with statechart.connect(tmp_path / "s.db", http=http) as store:
        yield store


@pytest.fixture(params=["machine", "store"])
def target(request, http):
    if request.param == "machine":
        machine = chart(RECEIVER).start(http=http)
        id, look = machine.id, lambda: machine
    else:
        store, id = request.getfixturevalue("store"), "order/é 1?"
        store.create(chart(RECEIVER), id)
        look = lambda: store.get(id)  # noqa: E731
    assert look().data["address"] == http.address(id)
    return SimpleNamespace(
        url=http.address(id), look=look, seen=lambda: look().data["seen"], kind=request.param
    )


def test_names_and_data(target):
    url = target.url
    latin = {"Content-Type": "text/plain; charset=latin-1"}
    cases = [
        (url, f"{NOTE}&n=2&s=a+%C3%A9&k=1&k=2", {}, ["note", {"n": 2, "s": "a é", "k": [1, 2]}]),
        (url, "n=1", {"_scxmleventname": "note.header"}, ["note.header", {"n": 1}]),
        (f"{url}?{NOTE}.query", '{"a": [null]}', JSON, ["note.query", {"a": [None]}]),
        (url, f"{NOTE}.first&{NOTE}.second", {"_scxmleventname": "x"}, ["note.first", None]),
        (url, b"caf\xe9", latin, ["HTTP.POST", "café"]),
        (url, "", {}, ["HTTP.POST", None]),
    ]
    assert [request(*case[:3])[0] for case in cases] == [200] * len(cases)
    assert target.seen() == [case[3] for case in cases]


def test_raw_is_the_request_without_its_credentials(target):
    request(target.url, NOTE, {"Authorization": "Bearer hush", "Cookie": "a=hush", "X-Signature": "abc"})
    raw = target.look().data["raw"]
    assert raw.startswith("POST /") and raw.endswith(f"\r\n\r\n{NOTE}")
    assert "X-Signature: abc" in raw and "hush" not in raw


def test_an_event_that_matches_nothing_is_still_accepted(target):
    assert [request(target.url, f"_scxmleventname={name}")[0] for name in ("unknown", "never")] == [200, 200]
    assert target.look().states == {"open"}


def test_the_sender_has_no_role_and_cannot_pose_as_the_platform(target):
    status, _ = request(target.url, "_scxmleventname=approve&roles=admin")
    assert status == {"machine": 200, "store": 403}[target.kind]
    assert request(target.url, "_scxmleventname=error.execution")[0] == 403
    assert (target.look().states, target.seen()) == ({"open"}, [])


def test_a_finished_instance_takes_nothing(target):
    assert request(target.url, "_scxmleventname=close")[0] == 200
    assert request(target.url, NOTE)[0] == {"machine": 404, "store": 409}[target.kind]
    assert target.seen() == []


def test_bad_requests_change_nothing(target, http):
    url = target.url
    cases = [
        (405, url, NOTE, {}, "GET"),
        (403, url, NOTE, {"Origin": "https://shop.example"}),
        (403, url, NOTE, {"Origin": http.location}),
        (403, url, NOTE, {"Sec-Fetch-Site": "cross-site"}),
        (404, http.address("nobody"), NOTE),
        (404, f"{http.location}/", NOTE),
        (404, f"{url}/x", NOTE),
        (400, f"{http.location}/%00", NOTE),
        (400, url, f"{NOTE}+with+spaces"),
        (400, url, f"{NOTE}%0A"),
        (400, url, f"{NOTE}&a=%FF"),
        (400, url, b"\xff"),
        (400, url, NOTE, {"Idempotency-Key": "k" * 256}),
        (413, url, "x" * 2_000_000),
        (413, url, "[" * 150 + "]" * 150, JSON),
        (415, url, "x", {"Content-Type": "multipart/form-data; boundary=x"}),
        (415, url, "x", {"Content-Type": "text/plain; charset=zlib"}),
        (415, url, "x", {"Content-Encoding": "gzip"}),
        (411, url, iter([NOTE.encode()])),
    ]
    assert [request(*case[1:])[0] for case in cases] == [case[0] for case in cases]
    line = f"POST {urlsplit(url).path} HTTP/1.1\r\n".encode()
    for status, sent in [
        (400, b"nonsense\r\n\r\n"),
        (400, line + b"Content-Length: -1\r\n\r\n"),
        (400, line + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"),
        (400, line + b"Content-Length: 50\r\n\r\n" + NOTE.encode()),
        (400, line + b"Host: cut sh"),
        (431, line + (b"X: " + b"x" * 9_000 + b"\r\n") * 10 + b"\r\n"),
    ]:
        assert status_of(http, sent) == status, sent[:200]
    assert target.seen() == []


def test_racing_posts_all_count_but_a_repeated_key_counts_once(target):
    with ThreadPoolExecutor(8) as pool:
        plain = list(pool.map(lambda n: request(target.url, f"{NOTE}&n={n}")[0], range(16)))
        keyed = list(pool.map(lambda _: request(target.url, NOTE, {"Idempotency-Key": "k"}), range(8)))
    assert plain == [200] * 16
    assert keyed.count((200, {"duplicate": False})) == 1
    assert request(target.url, NOTE, {"Idempotency-Key": "k"}) == (200, {"duplicate": True})
    assert request(target.url, f"{NOTE}&n=1", {"Idempotency-Key": "k"})[0] == 422
    assert len(target.seen()) == 17


def test_a_store_knows_a_key_after_a_restart_and_keeps_it_apart_from_the_hosts(tmp_path):
    for duplicate in (False, True):
        with BasicHTTP(allow=[]) as http, statechart.connect(tmp_path / "s.db", http=http) as store:
            store.create(chart(RECEIVER), "a", key="k")
            assert request(http.address("a"), NOTE, {"Idempotency-Key": "k"}) == (
                200,
                {"duplicate": duplicate},
            )
            assert store.get("a").version == 2


def test_a_failed_step_tells_the_sender_nothing_of_the_chart(http, store):
    store.create(chart('<state id="a"><transition event="note" cond="1 / 0 or hush"/></state>'), "a")
    assert request(http.address("a"), NOTE) == (500, {"error": "the event could not be processed"})
    assert store.get("a").version == 1


def test_an_invoked_chart_has_an_address_of_its_own(http):
    machine = chart("""
        <datamodel><data id="child"/></datamodel>
        <state id="a">
          <invoke><content><scxml version="1.0" datamodel="python"><state id="c">
            <onentry><send event="here" target="#_parent">
              <content expr="_ioprocessors['basichttp'].location"/>
            </send></onentry>
            <transition event="note" target="end"/>
          </state><final id="end"/></scxml></content></invoke>
          <transition event="here"><assign location="child" expr="_event.data"/></transition>
          <transition event="done.invoke" target="b"/>
        </state><state id="b"/>""").start(http=http)
    assert request(machine.data["child"], NOTE)[0] == 200
    assert machine.states == {"b"}
    assert request(machine.data["child"], NOTE)[0] == 404


def test_two_machines_talk_only_where_the_list_allows(http):
    receiver = chart(RECEIVER).start(http=http)
    send = f'<send type="basichttp" event="note" target="{http.address(receiver.id)}"><content>[1]</content></send>'
    sender = chart(f'<state id="a"><onentry>{send}</onentry></state>')
    sender.start(http=http).drain()
    assert receiver.data["seen"] == []
    with BasicHTTP(allow=[http.location]) as other:
        sender.start(http=other).drain()
    assert receiver.data["seen"] == [["note", [1]]]


def test_machines_are_held_weakly_and_a_restored_one_takes_over(http):
    loaded = chart(RECEIVER)
    old = loaded.start(http=http)
    new, url = loaded.restore(old.snapshot(), http=http), http.address(old.id)
    request(url, NOTE)
    assert (len(old.data["seen"]), len(new.data["seen"])) == (0, 1)
    references = weakref.ref(old), weakref.ref(new)
    del old, new
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert request(url, NOTE)[0] == 404


def test_before_anything_listens_the_sender_is_told_to_retry(http):
    assert request(http.address("a"), NOTE)[0] == 503


def test_stores_can_share_a_listener(http, store, tmp_path):
    store.create(chart(RECEIVER), "a")
    with statechart.connect(tmp_path / "other.db", http=http) as other:
        other.create(chart(RECEIVER), "b")
        assert [request(http.address(id), NOTE)[0] for id in "abc"] == [200, 200, 404]
    assert [request(http.address(id), NOTE)[0] for id in "ab"] == [200, 404]


def test_a_post_wakes_a_running_machine(http):
    machine = chart(RECEIVER).start(http=http)
    poster = threading.Thread(target=request, args=(http.address(machine.id), "_scxmleventname=close"))
    poster.start()
    machine.run(timeout=30)
    poster.join()
    assert machine.states == {"closed"}


def test_location_is_what_charts_see_and_its_path_is_required():
    with BasicHTTP(allow=[], location="https://shop.example/hooks/") as http:
        machine = chart(RECEIVER).start(http=http)
        assert machine.data["address"] == f"https://shop.example/hooks/{machine.id}"
        base = f"http://127.0.0.1:{http.port}"
        assert [request(f"{base}{path}/{machine.id}", NOTE)[0] for path in ("", "/hooks")] == [404, 200]


def test_a_slow_client_is_cut_off():
    with BasicHTTP(allow=[], timeout=0.2) as http:
        assert status_of(http, b"POST /a HTTP/1.1\r\nContent-Length: 5\r\n\r\nab", end=False) == 408


def test_connections_are_bounded_and_closing_drops_idle_ones(monkeypatch):
    monkeypatch.setattr(_receiving, "CONNECTIONS", 1)
    http = BasicHTTP(allow=[], timeout=3600)
    assert http.location == f"http://127.0.0.1:{http.port}"
    with pytest.raises(statechart.UsageError, match="cannot listen"):
        BasicHTTP(allow=[], port=http.port)
    with socket.create_connection(("127.0.0.1", http.port), timeout=30) as idle:
        assert status_of(http, b"", end=False) == 503
        http.close()
        assert idle.recv(1) == b""
    http.close()
