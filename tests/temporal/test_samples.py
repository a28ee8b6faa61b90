"""What an earlier release left on Temporal is replayed and continued. `tests/samples/make_temporal.py` made it."""

import asyncio
import json

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import statechart
from statechart.integrations.temporal import _wire, _workflows
from tests.helpers import ROOT
from tests.samples.make_temporal import FOLDER, RUN_UPDATES
from tests.store.charts import counter, refusal
from tests.temporal.support import ask, on_temporal

pytestmark = on_temporal


@pytest.fixture(params=sorted((ROOT / "tests" / "samples").glob("temporal-*")), ids=lambda path: path.name)
def histories(request):
    lines = (request.param / "histories.jsonl").read_text().splitlines()
    return [WorkflowHistory.from_json(*json.loads(line)) for line in lines]


def failures(histories):
    async def replay():
        replayer = Replayer(workflows=_workflows.WORKFLOWS, build_id="test")
        return [await replayer.replay_workflow(h, raise_on_replay_failure=False) for h in histories]

    return [str(result.replay_failure) for result in asyncio.run(replay()) if result.replay_failure]


def test_the_current_format_has_a_sample():
    assert (FOLDER / "histories.jsonl").exists()


def test_the_replayer_accepts_recorded_histories(histories, monkeypatch):
    monkeypatch.setattr(_workflows, "_RUN_UPDATES", RUN_UPDATES)
    assert len(histories) >= 6
    assert failures(histories) == []


def test_an_older_worker_leaves_them_alone(histories, monkeypatch):
    monkeypatch.setattr(_wire, "FORMAT", 0)
    assert ["upgrade statechart" in text for text in failures(histories[:1])] == [True]


def test_a_recorded_instance_continues(histories, served, queue):
    last = [history for history in histories if history.workflow_id == "statechart:live"][-1]
    carried = json.loads(last.events[0].workflow_execution_started_event_attributes.input.payloads[0].data)
    options = {"id": f"{queue}:live", "task_queue": queue}
    ask(served, lambda link: link.client.start_workflow(_wire.INSTANCE, carried, **options))
    assert served.send("live", "add", 2, key="first").duplicate
    assert refusal(served.send, "live", "add", 1).reason == "role"
    assert served.send("live", "add", 3, roles=["clerk"]).version == 3
    assert (served.get("live").data, len(served.get("live").timers)) == ({"n": 5}, 1)


def test_a_request_from_a_newer_client_is_not_guessed_at(served):
    served.create(counter(), "c")
    request = {"format": _wire.FORMAT + 1, "op": "send", "call": "new"}
    reply = ask(served, lambda link: link._update("c", request, "new", None))
    assert isinstance(_wire.error_from_json(reply["error"]), statechart.SnapshotError)
    assert served.send("c", "add").version == 2
