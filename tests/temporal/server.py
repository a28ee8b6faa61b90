"""Temporal's development server, on loopback."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time

import pytest


def _free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports


class DevServer:
    """It keeps its data in memory, or in the SQLite file `database`."""

    def __init__(self, database=None):
        program = os.environ.get("STATECHART_TEST_TEMPORAL") or shutil.which("temporal")
        if not program:
            pytest.skip(
                "needs Temporal's server: put `temporal` on PATH (conda-forge's temporalio-cli), "
                "or its path in STATECHART_TEST_TEMPORAL"
            )
        port, http, metrics = _free_ports(3)
        self.address = f"127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        command += ["--http-port", str(http), "--metrics-port", str(metrics)]
        command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        command += ["--db-filename", str(database)] if database else []
        environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self._process = subprocess.Popen(command, env=environment, stdout=self._log, stderr=self._log)
        try:
            asyncio.run(self._until_ready())
        except BaseException:
            self.__exit__()
            raise

    async def _until_ready(self):
        from temporalio.client import Client
        from temporalio.service import RPCError

        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                await (await Client.connect(self.address)).count_workflows()
                return
            except (RuntimeError, RPCError):
                await asyncio.sleep(0.1)
        self._log.seek(0)
        raise RuntimeError(f"Temporal did not start: {self._log.read().decode()}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._log.close()


@pytest.fixture(scope="session")
def temporal_address():
    with DevServer() as server:
        yield server.address
