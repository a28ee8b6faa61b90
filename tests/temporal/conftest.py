import contextlib
import uuid

import pytest

from statechart.integrations import temporal


@pytest.fixture
def queue():
    """Instances belong to a task queue, so one of its own keeps a test apart from the others."""
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def opened():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def open_client(temporal_address, queue, opened):
    return lambda **options: opened(
        temporal.connect(temporal_address, **{"task_queue": queue, "timeout": 60, **options})
    )


@pytest.fixture
def client(open_client):
    """Without a worker."""
    return open_client()


@pytest.fixture
def serve(client, opened):
    return lambda handlers=None, **options: opened(temporal.Worker(client, handlers, grace=1, **options))


@pytest.fixture
def served(client, serve):
    serve()
    return client
