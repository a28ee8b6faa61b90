"""The task store under the SDK's request handler, served on loopback to the SDK's client."""

import asyncio
import contextlib
import socket
import uuid
from importlib.metadata import version

import httpx
import pytest
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import DefaultServerCallContextBuilder, create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
)
from a2a.utils.errors import (
    InvalidAgentResponseError,
    InvalidParamsError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from starlette.applications import Starlette

from statechart.integrations.a2a import ChartTaskStore
from tests.test_a2a import Named, journal, name, number, run, status


class Scripted(AgentExecutor):
    """Does what the message says, word by word."""

    def __init__(self):
        self.go = asyncio.Event()

    async def execute(self, context, event_queue):
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        for word in context.get_user_input().split():
            if word == "wait":
                await self.go.wait()
            elif word == "artifact":
                await updater.add_artifact([Part(text="result")])
            elif word == "crash":
                raise RuntimeError("the agent broke")
            else:
                event = status(word)
                event.task_id, event.context_id = context.task_id, context.context_id
                event.status.timestamp.GetCurrentTime()
                await event_queue.enqueue_event(event)

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class ByHeader(DefaultServerCallContextBuilder):
    def build(self, request):
        context = super().build(request)
        context.user = Named(request.headers["x-user"])
        return context


class Server:
    def __init__(self, tasks):
        self.tasks = tasks if isinstance(tasks, InMemoryTaskStore) else ChartTaskStore(tasks, poll=0.01)
        self.agent, self.stack = Scripted(), contextlib.AsyncExitStack()

    async def __aenter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        card = AgentCard(
            name="scripted",
            description="Does as it is told",
            version="1",
            capabilities={"streaming": True},
            supported_interfaces=[
                {"url": self.url, "protocol_binding": "JSONRPC", "protocol_version": "1.0"}
            ],
        )
        self.handler = DefaultRequestHandler(
            self.agent, self.tasks, card, event_stream=getattr(self.tasks, "event_stream", None)
        )
        routes = create_agent_card_routes(card) + create_jsonrpc_routes(self.handler, "/", ByHeader())
        self.server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_config=None, ws="none"))
        self.serving = asyncio.create_task(self.server.serve([listener]))
        self.alice = await self.client("alice")
        return self

    async def client(self, user):
        http = httpx.AsyncClient(headers={"x-user": user}, trust_env=False, verify=False, timeout=60)
        return await create_client(
            self.url, ClientConfig(httpx_client=await self.stack.enter_async_context(http))
        )

    async def __aexit__(self, *_):
        await self.stack.aclose()
        await self.handler.aclose()
        self.server.should_exit = True
        await self.serving

    def stream(self, script, id=None):
        message = Message(
            message_id=uuid.uuid4().hex, role=Role.ROLE_USER, parts=[Part(text=script)], task_id=id
        )
        message.context_id = "conversation"
        return self.alice.send_message(SendMessageRequest(message=message))

    async def tell(self, script, id=None):
        """Gives the task's id."""
        responses = [response async for response in self.stream(script, id)]
        return id or responses[0].task.id

    async def start(self, script):
        """Gives the task's id and the rest of its stream, once it is working."""
        stream = self.stream(script)
        id = (await anext(stream)).task.id
        assert told(await anext(stream)) == "working"
        return id, stream

    async def state(self, id):
        return name(await self.alice.get_task(GetTaskRequest(id=id)))


def told(response):
    kind = response.WhichOneof("payload")
    return "artifact" if kind == "artifact_update" else name(getattr(response, kind))


def test_a_task_goes_on_after_a_restart(connect):
    async def scenario():
        with connect() as store:
            async with Server(store) as server:
                id = await server.tell("working artifact input_required")
        async with Server(connect()) as server:
            assert await server.state(id) == "input_required"
            await server.tell("working artifact completed", id)
            task = await server.alice.get_task(GetTaskRequest(id=id))
            assert (name(task), len(task.artifacts), len(task.history)) == ("completed", 2, 2)
            with pytest.raises(UnsupportedOperationError):
                await server.tell("working", id)
            with pytest.raises(TaskNotCancelableError):
                await server.alice.cancel_task(CancelTaskRequest(id=id))
        return id

    id = run(scenario())
    assert journal(connect(), id) == [
        ("work", None),
        ("require_input", None),
        ("work", None),
        ("complete", None),
    ]


def test_a_misbehaving_agent(store):
    async def scenario():
        async with Server(store) as server:
            id = await server.tell("working completed working")
            assert await server.state(id) == "completed"
            # After 1.3 the handler itself drops an update that follows an end which it knows of.
            offered = version("a2a-sdk").startswith("1.3.")
            assert journal(store, id)[2:] == ([("work", "terminal")] if offered else [])

            id, rest = await server.start("working submitted")
            with pytest.raises(InvalidAgentResponseError):
                await anext(rest)
            assert await server.state(id) == "failed"
            assert journal(store, id)[1:] == [("submit", "no_transition"), ("fail", None)]

            id, rest = await server.start("working crash")
            with pytest.raises(Exception, match="the agent broke"):
                await anext(rest)
            assert await server.state(id) == "failed"

    run(scenario())


async def cancel_on_one_server_while_another_works(first, second):
    async with Server(first) as working, Server(second) as other:
        id, rest = await working.start("working wait working")
        assert name(await other.alice.cancel_task(CancelTaskRequest(id=id))) == "canceled"
        working.agent.go.set()
        return id, [told(response) async for response in rest], await other.state(id)


def test_the_sdks_own_store_resurrects_a_canceled_task():
    shared = InMemoryTaskStore()
    assert run(cancel_on_one_server_while_another_works(shared, shared))[1:] == (["working"], "working")


def test_ours_refuses_and_journals_the_write(connect):
    id, heard, state = run(cancel_on_one_server_while_another_works(connect(), connect()))
    assert (heard, state) == (["canceled"], "canceled")
    assert journal(connect(), id) == [("work", None), ("cancel", None), ("work", "terminal")]


def test_an_executor_is_refused_after_an_end_that_the_host_wrote(store):
    async def scenario():
        async with Server(store) as server:
            id, rest = await server.start("working wait working")
            store.send(id, "complete")
            server.agent.go.set()
            assert [told(response) async for response in rest] == ["completed"]
            assert journal(store, id) == [("work", None), ("complete", None), ("work", "terminal")]

    run(scenario())


def test_two_servers_share_tasks_and_their_streams(connect):
    async def scenario():
        async with Server(connect()) as one, Server(connect()) as two:
            id, rest = await one.start("working wait artifact input_required")
            followed = two.alice.subscribe(SubscribeToTaskRequest(id=id))
            assert told(await anext(followed)) == "working"
            one.agent.go.set()
            for stream in (rest, followed):
                assert [told(response) async for response in stream] == ["artifact", "input_required"]
            await two.tell("working completed", id)
            with pytest.raises(UnsupportedOperationError):  # though this server still holds it, waiting
                await one.tell("working", id)
            assert await one.state(id) == await two.state(id) == "completed"

            id, rest = await one.start("working wait")
            assert name(await one.alice.cancel_task(CancelTaskRequest(id=id))) == "canceled"
            assert await two.state(id) == "canceled"
            await rest.aclose()

    run(scenario())


def test_owners_and_pages(store):
    async def scenario():
        async with Server(store) as server:
            ids = await asyncio.gather(*(server.tell("working completed") for _ in range(5)))
            waiting, bob = await server.tell("input_required"), await server.client("bob")
            request, seen = ListTasksRequest(page_size=2, status=number("completed")), []
            for _ in range(3):
                page = await server.alice.list_tasks(request)
                seen += [task.id for task in page.tasks]
                request.page_token = page.next_page_token
            assert (sorted(seen), page.total_size, page.next_page_token) == (sorted(ids), 5, "")
            with pytest.raises(InvalidParamsError):
                await server.alice.list_tasks(ListTasksRequest(page_token="nonsense"))

            assert (await bob.list_tasks(ListTasksRequest())).total_size == 0
            with pytest.raises(TaskNotFoundError):
                await bob.get_task(GetTaskRequest(id=waiting))
            with pytest.raises(TaskNotFoundError):
                await bob.cancel_task(CancelTaskRequest(id=waiting))
            assert await server.state(waiting) == "input_required"

    run(scenario())
