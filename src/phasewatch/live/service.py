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
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from phasewatch.errors import InputError
from phasewatch.live.config import LOOPBACK, ServiceConfig, is_plant_file, read_config
from phasewatch.live.plant.plant import Plant
from phasewatch.live.store.database import Database
from phasewatch.live.web.app import build_app
from phasewatch.live.web.sessions import Sessions
from phasewatch.live.wiring import Worker, wire

TOKEN_VARIABLE = "PHASEWATCH_TOKEN"

Companion = Callable[[Plant], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


def serve(path: Path, port: int | None = None, db: Path | None = None, also: Companion | None = None) -> None:
    """Serve a model or a plant.toml until interrupted. `also` runs alongside."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("phasewatch").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Requests in flight outlive the usual threshold, which leads to full collections: pauses of 50 ms.
    gc.set_threshold(50_000)
    gc.freeze()
    with suppress(KeyboardInterrupt), asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(run(path, port, db, also))


async def run(path: Path, port: int | None, db: Path | None, also: Companion | None = None) -> None:
    config = read_config(path)
    given = {name: value for name, value in (("port", port), ("db", db)) if value is not None}
    settings = config.service.model_copy(update=given)
    with closing(_listen(settings)) as listener, closing(Database(settings.db)) as database:
        try:
            plant = Plant(config, database)
            wiring = await wire(config, plant)
        except InputError as error:
            raise InputError(f"{path}: {error}" if is_plant_file(path) else error.__cause__) from error
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        sessions = Sessions(token or secrets.token_urlsafe(24), database.secret, database.id)
        server = _server(build_app(plant, wiring.outlets, sessions), settings)
        listener.listen(server.config.backlog)
        _announce(settings, listener.getsockname()[1], None if token else sessions.token)
        await _supervise(server, listener, [*wiring.workers, *([partial(also, plant)] if also else [])])


async def _supervise(server: uvicorn.Server, listener: socket.socket, workers: list[Worker]) -> None:
    """Stop all when one ends: a service that has lost a source must not look alive."""
    serving = asyncio.create_task(server.serve([listener]))
    working = [asyncio.create_task(worker()) for worker in workers]
    try:
        done, _ = await asyncio.wait([serving, *working], return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        server.should_exit = True
        for task in working:
            task.cancel()
        await asyncio.gather(serving, *working, return_exceptions=True)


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


def _announce(service: ServiceConfig, port: int, token: str | None) -> None:
    host = f"[{service.host}]" if ":" in service.host else service.host
    log.info(
        "Serving at %s://%s:%d, into %s", "https" if service.certificate else "http", host, port, service.db
    )
    if service.host not in LOOPBACK and not service.certificate:
        log.warning("Without a certificate, the token crosses the network in the clear")
    if token:
        print(f"Token: {token}   (set {TOKEN_VARIABLE} to choose your own)", file=sys.stderr, flush=True)
