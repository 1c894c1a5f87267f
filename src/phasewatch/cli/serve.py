"""`phasewatch serve` and `phasewatch move-db`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phasewatch.cli.console import say
from phasewatch.errors import InputError
from phasewatch.extras import require
lazy from phasewatch.live import service
lazy from phasewatch.live.config import PostgresUrl, locate
lazy from phasewatch.live.store.moving import move


def serve(
    plant: Annotated[
        Path | None,
        Argument(
            metavar="[MODEL|plant.toml]",
            help="One unit's model, or a plant of many units. With neither, units are made in the browser.",
        ),
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="The port.  [default: 8000]")
    ] = None,
    db: Annotated[
        str | None,
        Option(metavar="FILE|URL", help="A SQLite file, or postgresql://...  [default: phasewatch.db]"),
    ] = None,
    frozen: Annotated[bool, Option("--frozen", help="Judge against the fitted models alone.")] = False,
) -> None:
    """Monitor running batches, with alarms, a dashboard and a workbench for making models.

    The token is taken from PHASEWATCH_TOKEN, or else made up and shown at start. None is made up once
    an administrator has an account.
    """
    require("live")
    service.serve(plant, port, locate(db) if db else None, frozen=frozen)


def move_db(
    file: Annotated[Path, Argument(metavar="FILE", help="The service's SQLite database.")],
    url: Annotated[
        str, Argument(metavar="URL", help="A new PostgreSQL database: postgresql://user@host/name.")
    ],
) -> None:
    """Copy the service's database from SQLite to PostgreSQL.

    Stop the service first. The file is left as it is. A password is taken from PGPASSWORD or ~/.pgpass.
    """
    require("live")
    if not isinstance(target := locate(url), PostgresUrl):
        raise InputError("URL must be like postgresql://user@host/name")
    rows = move(file, target)
    counts = f"{rows['batches']:,} batches, {rows['samples']:,} samples and {rows['alarms']:,} alarms"
    say(f"Copied {counts} to {target}. Now give the service that URL as its db.")
