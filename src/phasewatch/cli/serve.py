"""`phasewatch serve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phasewatch.extras import require


def serve(
    plant: Annotated[
        Path, Argument(metavar="MODEL|plant.toml", help="One unit's model, or a plant of many units.")
    ],
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="The port.  [default: 8000]")
    ] = None,
    db: Annotated[Path | None, Option(metavar="FILE", help="The database.  [default: phasewatch.db]")] = None,
) -> None:
    """Monitor running batches, with alarms and a dashboard.

    The token is taken from PHASEWATCH_TOKEN, or else made up and shown at start.
    """
    require("live")
    from phasewatch.live import service

    service.serve(plant, port, db)
