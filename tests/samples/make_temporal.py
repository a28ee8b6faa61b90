"""Records the histories of the current format on Temporal: `python -m tests.samples.make_temporal`.

Once a release has written a format, its folder must never change: running workflows hold such histories.
"""

import json
import threading
from pathlib import Path

import statechart
from statechart.integrations import temporal
from statechart.integrations.temporal import _wire, _workflows
from tests.helpers import chart
from tests.store.charts import refusal
from tests.temporal.server import DevServer
from tests.temporal.support import ask, eventually, until_closed

FOLDER = Path(__file__).parent / f"temporal-{_wire.FORMAT}"
RUN_UPDATES = 3  # so that a short history has a continue-as-new
BODY = """<datamodel><data id="n" expr="0"/></datamodel>
<state id="open"><onentry><send event="expire" delay="36500d"/></onentry>
  <transition event="add" sc:roles="clerk"><assign location="n" expr="n + _event.data"/></transition>
  <transition event="work" target="working"/></state>
<state id="working"><invoke type="handler" src="work"/><transition event="stop" target="ending"/></state>
<state id="ending"><onentry><send event="t" delay="10ms"/></onentry><transition event="t" target="end"/></state>
<final id="end"><onentry><send event="add" target="#_scxml_live"/></onentry></final>"""


def live_through(client):
    """One instance stays live, and one comes from a store and finishes."""
    client.create(chart(BODY, "ecmascript"), "live", key="made")
    client.send("live", "add", 2, key="first", roles=["clerk"])
    refusal(client.send, "live", "add", 1)
    with statechart.connect(":memory:") as store:
        store.create(chart(BODY), "moved")
        client.take_over(store, "moved")
    client.send("moved", "work")


async def histories(link):
    listed = [found async for found in link.client.list_workflows()]
    if [found.id for found in listed if found.close_time is None] != ["statechart:live"]:
        return None
    listed.sort(key=lambda found: found.start_time)
    handles = [link.client.get_workflow_handle(found.id, run_id=found.run_id) for found in listed]
    return [await handle.fetch_history() for handle in handles]


def main():
    _workflows._RUN_UPDATES = RUN_UPDATES
    started, finish = threading.Event(), threading.Event()
    handlers = {"work": lambda _: started.set() or finish.wait()}
    with (
        DevServer() as server,
        temporal.connect(server.address, identity="sample", linger=0.1) as client,
        temporal.Worker(client, handlers),
    ):
        live_through(client)
        started.wait()
        client.send("moved", "stop")
        finish.set()
        until_closed(client, "moved")
        found = eventually(lambda: ask(client, histories))
    FOLDER.mkdir(exist_ok=True)
    lines = [json.dumps([history.workflow_id, history.to_json_dict()]) for history in found]
    (FOLDER / "histories.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
