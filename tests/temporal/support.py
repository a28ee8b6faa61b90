import time

import pytest

on_temporal = [pytest.mark.temporal, pytest.mark.xdist_group("temporal")]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def ask(client, question):
    """Await `question(link)` on the client's loop, to see what Temporal itself has."""
    return client._loop.call(lambda: question(client._async._link))


def describe(client, id):
    return ask(client, lambda link: link.handle(id).describe())


def until_closed(client, id):
    return ask(client, lambda link: link.handle(id).result())


def runs(client, id):
    async def ids(link):
        return (await link.journal(await link.state(id)))[1]

    return ask(client, ids)
