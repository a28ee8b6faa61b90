"""The harness, on a small suite written for the purpose."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from lxml import etree

import statechart
from conformance import drivers, runner, suite
from conformance.cli import main
from conformance.convert import CONF, SCXML, convert

PASS, FAIL = '<transition conf:targetpass=""/>', '<transition conf:targetfail=""/>'
TIMERS = """
    <onentry><send event="a" conf:delay="60"/><send event="b" conf:delay="60"/></onentry>
    <transition event="a"/><transition event="b" conf:targetpass=""/>"""
TESTS = {
    "1": ("3.1", PASS),
    "2a": ("3.13", TIMERS),
    "2b": ("3.13", '<invoke src="file:child.scxml"/><transition event="done.invoke" conf:targetpass=""/>'),
    "3": ("6.2", FAIL),
    "4": ("6.2", ""),
    "5": ("6.2", '<transition target="other"/></state><final id="other"/><state>'),
    "6": ("6.2", '<onentry><send event="x" delay="1m"/></onentry><transition event="x" target="s"/>'),
    "7": ("6.4", '<transition conf:novel="" conf:targetpass=""/>'),
    "8": ("B.2", PASS),
}


def original(body):
    return (
        f'<scxml xmlns="{SCXML}" xmlns:conf="{CONF}" version="1.0" conf:datamodel="">\n'
        f'<state id="s">{body}</state><conf:pass/><conf:fail/></scxml>'
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv(suite.VARIABLE, raising=False)
    folder, entries = tmp_path / "suite", []
    for id, (section, body) in TESTS.items():
        (folder / id).mkdir(parents=True)
        (folder / id / f"test{id}.txml").write_text(original(body))
        dependency = '<dep uri="2b/child.txml"/>' if id == "2b" else ""
        entries.append(
            f'<assert specnum="{section}" specid="#topic">Rule {id} MUST hold.'
            f'<test conformance="mandatory" manual="false"><start uri="{id}/test{id}.txml"/>{dependency}</test>'
            "</assert>"
        )
    (folder / "2b" / "child.txml").write_text(original(PASS))
    (folder / "manifest.xml").write_text(f"<assertions>{''.join(entries)}</assertions>")
    return folder


@pytest.fixture
def site(folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_one(folder, id, mode):
    document = next(d for d in suite.read_manifest(folder) if d.id == id)
    return runner.run_case(runner.Case(document, "python", mode), folder, folder.parent)


def test_failures_are_reported_in_every_form(folder, tmp_path):
    out = tmp_path / "reports"
    result = command(
        "--suite", folder, "--mode", "memory", "--json", out / "r.json", "--junit", out / "r.xml"
    )
    assert result.exit_code == 1
    text = " ".join(result.stdout.split())
    assert "FAILED 3 (python, memory), section 6.2 assertion: Rule 3 MUST hold." in text
    assert "trace: start at 0 s enter s exit s, enter fail log: Outcome: fail" in text
    assert "3.1 topic 1/1 1/1 3.13 topic 2/2 2/2 6.2 topic 0/4 0/4 6.4 topic 0/1 0/1 B.2 topic 1/1 -" in text
    assert "not run as python: 8 (specific to ECMAScript)" in text
    assert "7 passed, 10 failed" in text

    report = json.loads((out / "r.json").read_text())
    assert (report["passed"], report["failed"]) == (7, 10)
    assert {r["id"] for r in report["results"] if r["passed"]} == {"1", "2a", "2b", "8"}
    junit = etree.parse(out / "r.xml")
    assert (junit.getroot().get("tests"), len(junit.findall(".//failure"))) == ("17", 10)
    assert "Rule 3 MUST hold." in junit.findtext(".//testcase[@name='test3']/failure")


@pytest.mark.parametrize("mode", runner.MODES)
@pytest.mark.parametrize(
    ("id", "why"),
    [("3", "not {'fail'}"), ("4", "never finishes"), ("5", "not {'other'}"), ("6", "never finishes")],
)
def test_only_reaching_pass_passes(folder, id, mode, why):
    assert why in run_one(folder, id, mode).failure


def test_a_manual_test_without_a_check_fails(folder):
    manifest = folder / "manifest.xml"
    manifest.write_text(manifest.read_text().replace('manual="false"', 'manual="true"'))
    assert "manual test" in run_one(folder, "1", "memory").failure


def test_durable_mode_opens_a_new_store_for_every_step(folder, monkeypatch):
    connect, steps = statechart.connect, []

    def counting(*arguments, **options):
        assert not options.get("charts")
        store, seen = connect(*arguments, **options), []
        store.listen(lambda entry: seen.append(entry.event))
        steps.append(seen)
        return store

    monkeypatch.setattr(drivers.statechart, "connect", counting)
    assert run_one(folder, "2a", "durable").failure is None
    assert [seen for seen in steps if seen] == [[None], ["a"], ["b"]]


@pytest.mark.parametrize(
    ("selection", "ids"),
    [(["2"], ["2a", "2b"]), (["test2b", "1"], ["1", "2b"]), (["--section", "3.1"], ["1"])],
)
def test_selection(folder, monkeypatch, selection, ids):
    monkeypatch.setenv(suite.VARIABLE, str(folder))
    result = command("--datamodel", "python", "--mode", "memory", "--json", "-", *selection)
    assert [r["id"] for r in json.loads(result.stdout)["results"]] == ids
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["999"], "no test '999'"),
        (["--section", "9"], "no section '9'"),
        (["8", "--datamodel", "python"], "nothing to run"),
        (["--datamodel", "ready-made"], "nothing to run"),
    ],
)
def test_running_nothing_is_not_a_success(folder, arguments, message):
    result = command("--suite", folder, *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_without_a_suite_it_says_how_to_get_one(folder):
    result = command()
    assert (result.exit_code, "--download" in result.stderr) == (2, True)


def test_download_fills_the_cache_which_later_runs_use(folder, site):
    assert command("--download", "--url", site, "2b", "--mode", "memory").exit_code == 0

    def files(root):
        return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    assert files(suite.cache()) == files(folder)
    assert suite.locate() == suite.cache().resolve()


def test_a_download_that_fails_leaves_the_cache_as_it_was(folder, site):
    suite.download(site)
    (folder / "1" / "test1.txml").write_text("changed")
    (folder / "8" / "test8.txml").unlink()
    result = command("--download", "--url", site)
    assert (result.exit_code, "8/test8.txml: HTTP Error 404" in result.stderr) == (2, True)
    assert (suite.cache() / "1" / "test1.txml").read_text() == original(PASS)
    assert list(suite.cache().parent.iterdir()) == [suite.cache()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1/test1.txml", "../test1.txml", "cannot be used"),
        ("1/test1.txml", "/1/test1.txml", "cannot be used"),
        ("</assertions>", "", "cannot read manifest.xml"),
        ("</assertions>", "</assertions>" + " " * 3_000_000, "is larger than"),
    ],
    ids=["upwards", "absolute", "damaged", "huge"],
)
def test_a_bad_manifest_is_refused(folder, site, old, new, message):
    manifest = folder / "manifest.xml"
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(suite.SuiteError, match=message):
        suite.download(site)
    assert not suite.cache().exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<transition conf:novel=""/>', "unknown attribute conf:novel"),
        ("<onentry><conf:novel/></onentry>", "unknown element <conf:novel>"),
        ('<transition conf:idVal="1!=2"/>', "unknown form of conf:idVal"),
        ('<transition conf:true="" conf:false=""/>', "conf:false would replace cond"),
        ('<onentry><conf:incrementID id="1" by="2"/></onentry>', "unknown form of <conf:incrementID>"),
        ("<onentry><conf:incrementID/></onentry>", "unknown form of <conf:incrementID>"),
    ],
)
def test_the_converter_refuses_what_it_does_not_know(tmp_path, body, message):
    (tmp_path / "t.txml").write_text(original(body))
    with pytest.raises(suite.SuiteError, match=f"t.txml:2: {message}"):
        convert(tmp_path / "t.txml", "python")


@pytest.mark.parametrize("datamodel", ["ecmascript", "python"])
@pytest.mark.parametrize(
    ("true", "false"),
    [
        ('conf:idVal="1=1"', 'conf:idVal="2=1"'),
        ('conf:idQuoteVal="2=1"', 'conf:idQuoteVal="1=1"'),
        ('conf:VarEqVar="1 1"', 'conf:VarEqVar="1 2"'),
        ('conf:isBound="1"', 'conf:isBound="3"'),
        ('conf:unboundVar="3"', 'conf:unboundVar="1"'),
        ('conf:varPrefix="2 4"', 'conf:varPrefix="4 2"'),
        ('conf:eventvarVal="1=1"', 'conf:eventvarVal="1=2"'),
        ('conf:eventFieldHasNoValue="sendid"', 'conf:emptyEventData=""'),
        ('conf:eventNameVal="go"', 'conf:eventNameVal="g"'),
    ],
)
def test_converted_conditions_can_be_false(tmp_path, datamodel, true, false):
    data = """<datamodel><data conf:id="1" conf:expr="1"/><data conf:id="2" conf:quoteExpr="1"/>
        <data conf:id="3"/><data conf:id="4" conf:quoteExpr="12"/></datamodel>"""
    body = f"""{data}<transition event="go" {false} conf:targetfail=""/>
        <transition event="go" {true} conf:targetpass=""/>"""
    (tmp_path / "t.txml").write_text(original(body))
    machine = statechart.loads(convert(tmp_path / "t.txml", datamodel)).start()
    assert machine.send("go", {"Var1": 1}).errors == ()
    assert machine.states == {"pass"}
