"""Charts that POST to real servers on loopback."""

import contextlib
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import statechart
from statechart.integrations.http import BasicHTTP
from tests.helpers import chart

SENDER = """
<datamodel><data id="url"/><data id="text" expr="'a b&amp;c=é'"/><data id="why"/></datamodel>
<state id="sent">
  <onentry><send type="basichttp" event="paid" targetexpr="url" namelist="text">
    <param name="items" expr="[1, 2]"/>
  </send></onentry>
  <transition event="error.communication" target="failed">
    <assign location="why" expr="_event.data['message']"/>
  </transition>
</state>
<state id="failed"/>"""


class Peer(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers, body))
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        with contextlib.suppress(OSError):
            if callable(answer):
                answer(self.wfile)
            else:
                self.wfile.write(f"HTTP/1.1 {answer}\r\n\r\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server that gives these answers in turn, and the last one from then on."""
    with contextlib.ExitStack() as stack:

        def serve(*answers, tls=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Peer))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.answers, server.requests = list(answers or ["200 OK"]), []
            server.host = f"127.0.0.1:{server.server_port}"
            server.url = f"{'https' if tls else 'http'}://{server.host}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield serve


@pytest.fixture
def post(clock):
    """Sends one event through all its attempts. Gives the reason for its error.communication, or None."""

    def post(url, allow, **options):
        with BasicHTTP(allow=allow, **options) as http:
            machine = chart(SENDER).start({"url": url}, http=http, clock=clock)
            for _ in range(5):
                machine.drain()
                clock.advance(60)
            return machine.data["why"]

    return post


def test_an_event_is_a_form(serve, post):
    peer = serve()
    assert post(f"{peer.url}/in box?x=1#part", ["127.0.0.1"]) is None
    [(path, headers, body)] = peer.requests
    assert (path, headers["Host"]) == ("/in%20box?x=1", peer.host)
    assert headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert body == b"_scxmleventname=paid&text=a%20b%26c%3D%C3%A9&items=%5B1%2C%202%5D"


def test_it_is_off_unless_the_host_turns_it_on(serve):
    peer = serve()
    machine = chart(SENDER).start({"url": peer.url})
    machine.drain()
    assert "HTTP is off" in str(machine.first_step.errors[0])
    assert peer.requests == []


def test_only_hosts_on_the_list_are_reached(serve, post):
    listed, other = serve(), serve()
    for allow in ([], [listed.host], [listed.url], ["localhost"], [f"https://{other.host}"]):
        assert "is not among the hosts in allow=" in post(f"{other.url}/secret", allow)
    assert "secret" not in post(f"{other.url}/secret", [])
    for url in (
        f"http://{listed.host}@{other.host}/",
        f"http://{other.host}\\@{listed.host}/",
        f"{listed.url}/\r\nX-Extra: 1",
        f"ftp://{listed.host}/",
        listed.host,
    ):
        assert "not a usable URL" in post(url, [listed.host])
    assert listed.requests == other.requests == []
    assert post(listed.url, [listed.url]) is post(listed.url, listed.host) is None


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_followed_only_within_the_list(serve, post, status):
    final = serve()
    first = serve(f"{status} Moved\r\nLocation: {final.url}/new")
    assert "the redirect's target" in post(first.url, [first.host])
    assert (len(first.requests), final.requests) == (1, [])
    assert post(first.url, [first.host, final.host]) is None
    assert final.requests[0][::2] == ("/new", first.requests[0][2])


def test_redirects_end(serve, post):
    peer = serve("307 Again\r\nLocation: /again")
    assert "more than 5 redirects" in post(peer.url, [peer.host])
    assert len(peer.requests) == 6


def test_proxy_variables_are_ignored(serve, post, monkeypatch):
    peer, proxy = serve(), serve()
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert post(peer.url, [peer.host]) is None
    assert (len(peer.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize(
    ("answers", "attempts", "why"),
    [
        (["503 Busy", "429 Slow down", "204 Fine"], 3, None),
        (["303 See other\r\nLocation: /result"], 1, None),
        (["500 Broken"], 3, "answered 500"),
        (["404 Gone"], 1, "answered 404"),
        (["nonsense"], 3, "BadStatusLine"),
    ],
)
def test_what_may_pass_is_retried_under_one_key(serve, post, answers, attempts, why):
    peer = serve(*answers)
    found = post(peer.url, [peer.host])
    assert found is None if why is None else why in found
    assert len(peer.requests) == attempts
    assert len({headers["Idempotency-Key"] for _, headers, _ in peer.requests}) == 1


def test_a_port_where_nothing_listens(post):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert "ConnectionRefusedError" in post(f"http://{host}", [host])


def endless(start, piece, pause=0):
    def answer(stream):
        stream.write(start)
        while not threading.Event().wait(pause):
            stream.write(piece)

    return answer


def test_a_server_cannot_hold_the_sender_for_ever(serve, post):
    slow = serve(endless(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.02))
    assert "timed out" in post(slow.url, [slow.host], timeout=0.3, attempts=1)
    chatty = serve(endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 100))
    failure = post(chatty.url, [chatty.host], attempts=1)
    assert "longer than" in failure or "interim responses" in failure  # newer Pythons give up before we do
    long = serve(endless(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 10_000))
    assert post(long.url, [long.host]) is None


def test_a_body_over_the_limit_is_not_sent(serve, post):
    peer = serve()
    assert "exceeds max_bytes=20" in post(peer.url, [peer.host], max_bytes=20)
    assert peer.requests == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl program: apt-get install openssl")
def test_https_checks_the_certificate_and_never_falls_back(serve, post, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", "-x509", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    plain = serve()
    peer = serve("200 OK", f"307 Moved\r\nLocation: {plain.url}", tls=tls)
    trusting = ssl.create_default_context(cafile=certificate)
    assert "CERTIFICATE_VERIFY_FAILED" in post(peer.url, ["127.0.0.1"])
    assert post(peer.url, ["127.0.0.1"], ssl_context=trusting) is None
    assert "from https to http" in post(peer.url, ["127.0.0.1"], ssl_context=trusting)
    assert (len(peer.requests), plain.requests) == (2, [])


def test_a_stored_message_waits_for_a_process_that_has_http(serve, tmp_path):
    peer = serve()
    with BasicHTTP(allow=[peer.host]) as http:
        with statechart.connect(tmp_path / "s.db", http=http) as store:
            store.create(chart(SENDER), "a", {"url": peer.url})
        with statechart.connect(tmp_path / "s.db") as store:
            statechart.Worker(store).drain()
        assert peer.requests == []
        with statechart.connect(tmp_path / "s.db", http=http) as store:
            [delivery] = store.messages()
            statechart.Worker(store).drain()
    assert [headers["Idempotency-Key"] for _, headers, _ in peer.requests] == [delivery.message.id]


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"allow": [entry]}
            for entry in ("*", "*.example.com", "", "a.example/path", "a.example:x", 7, None)
        ),
        *({"allow": None}, {"timeout": 0}, {"timeout": float("nan")}, {"max_bytes": 0}, {"attempts": 0}),
        *({"port": 70_000}, {"host": ""}, {"location": "a.example"}, {"location": "http://a.example/?x"}),
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(statechart.UsageError):
        BasicHTTP(**{"allow": []} | options)
