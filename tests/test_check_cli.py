"""`statechart check`."""

import json

import pytest
from click.testing import CliRunner

from statechart._cli import cli
from tests.helpers import scxml

CLEAN = '<state id="a"><transition event="go" cond="true" target="end"/></state>\n<final id="end"/>'


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(body, *arguments):
        (tmp_path / "c.scxml").write_text(scxml(body), encoding="utf-8")
        return CliRunner().invoke(cli, ["check", "c.scxml", *arguments], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("body", "arguments", "status", "text"),
    [
        (CLEAN, "", 0, "c.scxml: 0 errors, 0 warnings; 2 configurations explored"),
        (CLEAN + '<state id="b"/>', "", 1, "c.scxml:2: error: 'b' is unreachable [unreachable-state]"),
        (CLEAN + '<state id="b"/>', "--ignore unreachable-state", 0, "0 errors"),
        (CLEAN + "<state", "", 2, "[xml]"),
        (CLEAN, "absent.scxml", 2, "[missing-file]"),
        (CLEAN.replace('cond="true"', ""), "", 0, "[missing-guard]"),
        (CLEAN.replace('cond="true"', ""), "--strict", 1, "[missing-guard]"),
        (CLEAN.replace('cond="true"', ""), "--missing-guard refuse", 1, "[missing-guard]"),
        (CLEAN.replace('cond="true"', ""), "--missing-guard error", 2, "[missing-guard]"),
        (CLEAN.replace("true", "risky()"), "", 1, "[undeclared-variable]"),
        (CLEAN.replace("true", "risky()"), "--function risky", 0, "0 errors"),
        (CLEAN.replace("true", "hash(1)"), "--trusted", 0, "0 errors"),
        (CLEAN, "--never-without end a --never-together a end", 0, "proved: 'a' and 'end'"),
        (CLEAN, "--never-without a end", 1, "[claim-refuted]"),
        (CLEAN, "--never-without end a --bound 1", 1, "[claim-undecided]"),
        (CLEAN, "--never-without end b", 2, "no state 'b'"),
        (CLEAN, "--function 1x", 2, "1x"),
    ],
)
def test_exit_status(run, body, arguments, status, text):
    result = run(body, *arguments.split())
    assert result.exit_code == status
    assert text in result.output


def test_json(run):
    body = CLEAN.replace("final", "state") + '\n<final id="far" sc:ignore="unreachable-state"/>'
    report = json.loads(run(body, "--json", "--never-without", "end", "a").stdout)
    [finding], [claim] = report.pop("findings"), report.pop("claims")
    assert report == {"ok": False, "file": "c.scxml", "loaded": True, "complete": True, "configurations": 2}
    assert finding.pop("message") and finding.pop("hint")
    place = {"file": "c.scxml", "line": 2, "state": "end", "event": None}
    assert finding == {"code": "dead-end", "severity": "error", "events": ["go"], **place}
    assert (claim["kind"], claim["states"], claim["verdict"]) == ("never_without", ["end", "a"], "proved")


def test_a_charts_text_cannot_act_on_the_terminal(run):
    output = run(CLEAN.replace("go", "g\u009b2J").replace("final", "state")).output
    assert "\\x9b2J" in output and "\u009b" not in output
