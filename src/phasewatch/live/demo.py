"""The service on a small simulated penicillin plant."""

import json
from pathlib import Path

from phasewatch.extras import require
from phasewatch.files import replacing
lazy from phasewatch.live.app.simulated import run_plant
lazy from phasewatch.live.service import serve

UNITS = [f"Fermenter {number}" for number in range(1, 7)]


def run_demo(model_path: Path, folder: Path, port: int) -> None:
    """Serve the plant until interrupted. The model must be one of the penicillin simulator."""
    require("live")
    model = json.dumps(str(model_path.resolve()), ensure_ascii=False)
    sections = [f'[units."{unit}"]\nmodel = {model}\nsilent_after = 5\n' for unit in UNITS]
    with replacing(config := folder / "plant.toml") as scratch:
        scratch.write_text("\n".join(sections), "utf-8")
    serve(config, port, also=run_plant)
