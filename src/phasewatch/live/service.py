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
from uvicorn.loops.auto import auto_loop_factory

from phasewatch.errors import InputError
from phasewatch.live.config import LOOPBACK, PlantConfig, ServiceConfig, read_config
from phasewatch.live.plant.plant import Plant
from phasewatch.live.store.database import Database
from phasewatch.live.web.app import build_app
from phasewatch.live.web.guard import Guard
from phasewatch.live.web.sessions import Sessions
from phasewatch.live.wiring import wire

TOKEN_VARIABLE = "PHASEWATCH_TOKEN"

Companion = Callable[[Plant], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


def serve(path: Path, port: int | None = None, db: Path | None = None, also: Companion | None = None) -> None:
    """Serve a model or a plant.toml until interrupted. `also` runs alongside."""
    config = read_config(path)
    given = {name: value for name, value in (("port", port), ("db", db)) if value is not None}
    config = config.model_copy(update={"service": config.service.model_copy(update=given)})
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("phasewatch").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        closing(_listen(config.service)) as listener,
        closing(Database(config.service.db)) as database,
        suppress(KeyboardInterrupt),
        asyncio.Runner(loop_factory=auto_loop_factory()) as runner,
    ):
        runner.run(_run(path, config, listener, database, also))


async def _run(
    path: Path, config: PlantConfig, listener: socket.socket, database: Database, also: Companion | None
) -> None:
    try:
        plant = Plant(config, database)
        wiring = await wire(config, plant)
    except InputError as error:
        if path.suffix.lower() != ".toml":
            raise InputError(str(error.__cause__ or error)) from error
        raise InputError(f"{path}: {error}") from error
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    sessions = Sessions(token or secrets.token_urlsafe(24), database.secret, database.id)
    server = _server(Guard(build_app(plant, wiring.outlets, sessions), sessions), config.service)
    listener.listen(server.config.backlog)
    _announce(config, listener.getsockname()[1], None if token else sessions.token)
    gc.freeze()  # the libraries' million objects would make every full collection a pause
    serving = asyncio.create_task(server.serve([listener]))
    workers = [asyncio.create_task(worker()) for worker in wiring.workers]
    if also:
        workers.append(asyncio.create_task(also(plant)))
    # A worker ends only by a bug. Better to stop than to look alive with a source gone.
    done, _ = await asyncio.wait([serving, *workers], return_when=asyncio.FIRST_COMPLETED)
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


def _server(app: Guard, config: ServiceConfig) -> uvicorn.Server:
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


def _announce(config: PlantConfig, port: int, token: str | None) -> None:
    service = config.service
    host = f"[{service.host}]" if ":" in service.host else service.host
    log.info(
        "Serving at %s://%s:%d, into %s", "https" if service.certificate else "http", host, port, service.db
    )
    if service.host not in LOOPBACK and not service.certificate:
        log.warning("Without a certificate, the token crosses the network in the clear")
    if token:
        print(f"Token: {token}   (set {TOKEN_VARIABLE} to choose your own)", file=sys.stderr, flush=True)
