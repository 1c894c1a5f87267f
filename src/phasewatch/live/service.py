"""Starting and stopping the service."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from phasewatch.data.connectors.urls import LOOPBACK, is_plant_file
from phasewatch.data.names import some
from phasewatch.errors import InputError
from phasewatch.live.app.accounts import Accounts
from phasewatch.live.app.instance import run_instance
from phasewatch.live.app.jobs import Jobs
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.wiring import wire
from phasewatch.live.app.workbench import Workbench
from phasewatch.live.config import Location, ServiceConfig, read_config
from phasewatch.live.domain.timing import DAY
from phasewatch.live.store.database import Database
from phasewatch.live.store.workbench import records
from phasewatch.live.web.app import build_app
from phasewatch.live.web.protocol import Protocol
from phasewatch.live.web.sessions import Sessions

TOKEN_VARIABLE = "PHASEWATCH_TOKEN"

Companion = Callable[[Plant], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


def serve(
    path: Path | None,
    port: int | None = None,
    db: Location | None = None,
    also: Companion | None = None,
    frozen: bool = False,
) -> None:
    """Serve a model, a plant.toml or an empty plant until interrupted. `also` runs alongside."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("phasewatch").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Requests in flight outlive the usual threshold, which leads to full collections: pauses of 50 ms.
    gc.set_threshold(50_000)
    gc.freeze()
    sys.setswitchinterval(0.0005)  # the database's threads and the event loop must not wait long for the GIL
    with suppress(KeyboardInterrupt), asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(run(path, port, db, also, frozen))


async def run(
    path: Path | None,
    port: int | None,
    db: Location | None,
    also: Companion | None = None,
    frozen: bool = False,
) -> None:
    config = read_config(path)
    if frozen:
        config = config.model_copy(update={"service": config.service.model_copy(update={"frozen": True})})
    settings = config.service if port is None else config.service.model_copy(update={"port": port})
    location = db or settings.secret_db or settings.db
    with (
        closing(_listen(settings)) as listener,
        closing(Database(location)) as database,
        closing(Jobs(location)) as jobs,
        closing(Jobs(location)) as views,
    ):
        try:
            plant = await Plant.of(config, database)
            workbench = Workbench(plant, path if is_plant_file(path) else None, views)
            await workbench.restore()
            await wire(plant)  # a standby must not keep a mistake to itself until it is needed
        except InputError as error:
            raise InputError(
                f"{path}: {error}" if is_plant_file(path) else error.__cause__ or error
            ) from error
        if path is None:
            await _require_no_other_plant(plant)
        sessions, made_up = await _sessions(plant)
        server = _server(build_app(plant, jobs, workbench, sessions), settings)
        settled = asyncio.Event()
        tasks: list[asyncio.Task[Any]] = [
            asyncio.create_task(run_instance(plant, workbench, settled.set)),
            asyncio.create_task(settled.wait()),
        ]
        try:
            await _first_of(tasks)
            listener.listen(server.config.backlog)
            _announce(settings, listener.getsockname()[1], location, made_up)
            tasks[1:] = [asyncio.create_task(also(plant))] if also else []
            tasks.append(asyncio.create_task(sessions.accounts.watch()))
            await _serve_beside(server, listener, tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _sessions(plant: Plant) -> tuple[Sessions, str | None]:
    """With the token, if it had to be made up. A plant that has an administrator needs none."""
    database, accounts = plant.database, Accounts(plant.database, plant.committer)
    await accounts.catch_up()
    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    made_up = None if given or accounts.directory.administrators() else secrets.token_urlsafe(24)
    life = DAY * plant.config.service.session_days
    return Sessions(accounts, given or made_up, database.secret, database.id, life), made_up


async def _require_no_other_plant(plant: Plant) -> None:
    """A forgotten argument must not end the running batches of units that only plant.toml names."""
    if others := sorted(await plant.database.read(records.busy_units) - set(plant.units)):
        raise InputError(
            f"{plant.database.location}: batches are running on {some(others)}, of a plant.toml or a model "
            "file. Name that file, or give an empty plant a database of its own with --db."
        )


async def _serve_beside(
    server: uvicorn.Server, listener: socket.socket, tasks: list[asyncio.Task[Any]]
) -> None:
    """Until one of them ends. Requests under way get their answers before the tasks are stopped."""
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await _first_of([serving, *tasks])
    finally:
        server.should_exit = True
        await asyncio.gather(serving, return_exceptions=True)


async def _first_of(tasks: list[asyncio.Task[Any]]) -> None:
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()


def _listen(config: ServiceConfig) -> socket.socket:
    """Take the port at once, to fail early. Connections are refused until the service is ready."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in config.host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((config.host, config.port))
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {config.host}, port {config.port}: {error.strerror}") from error
    return listener


def _server(app: ASGIApp, config: ServiceConfig) -> uvicorn.Server:
    settings = uvicorn.Config(
        app,
        http=Protocol,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
        ssl_certfile=config.certificate,
        ssl_keyfile=config.private_key,
    )
    try:
        settings.load()
    except OSError as error:
        raise InputError(
            f"{config.certificate}: the certificate or its key cannot be used: {error}"
        ) from error
    return uvicorn.Server(settings)


def _announce(service: ServiceConfig, port: int, db: Location, token: str | None) -> None:
    host = f"[{service.host}]" if ":" in service.host else service.host
    log.info("Serving at %s://%s:%d, into %s", "https" if service.certificate else "http", host, port, db)
    if service.host not in LOOPBACK and not service.certificate:
        log.warning("Without a certificate, passwords and tokens cross the network in the clear")
    if token:
        print(f"Token: {token}   (set {TOKEN_VARIABLE} to choose your own)", file=sys.stderr, flush=True)
