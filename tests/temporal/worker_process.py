"""A worker to be killed. Its handlers write down each call, and with "hang" never return."""

import sys
import time

from statechart import Handler
from statechart.integrations import temporal

if __name__ == "__main__":
    address, queue, log, mode = sys.argv[1:]

    def call(message):
        with open(log, "a") as file:
            print(message.instance, message.id, file=file)
        time.sleep(600 if mode == "hang" else 0)

    handlers = {"safe": call, "unsafe": Handler(call, repeatable=False)}
    with temporal.connect(address, task_queue=queue, timeout=60) as client:
        temporal.Worker(client, handlers, lease=3).run()
