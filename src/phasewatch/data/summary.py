"""How data was read, for `phasewatch inspect`."""

from typing import Any

import numpy as np

from phasewatch.data.batches import Batches, natural_order


def summarise(batches: Batches) -> dict[str, Any]:
    """Plain values, ready for JSON. Durations and the period are in the data's time unit."""
    gaps = np.concatenate([np.diff(batch.time) for batch in batches])
    missing = np.sum([np.isnan(batch.values).sum(axis=0) for batch in batches], axis=0)
    lowest = np.fmin.reduce([np.fmin.reduce(batch.values) for batch in batches])
    highest = np.fmax.reduce([np.fmax.reduce(batch.values) for batch in batches])
    return {
        "source": batches.source,
        "read_as": dict(batches.read_as),
        "timestamps": batches.timestamps,
        "time_unit": batches.time_unit,
        "time_zone": batches.time_zone,
        "period": float(f"{np.median(gaps[gaps > 0]):.6g}") if (gaps > 0).any() else None,
        "samples": sum(map(len, batches)),
        "repeated_times": int((gaps == 0).sum()),
        "missing": int(missing.sum()),
        "steps": sorted(
            {step for batch in batches for step in set(batch.steps or ()) if step}, key=natural_order
        ),
        "campaigns": sorted({batch.campaign for batch in batches if batch.campaign}, key=natural_order),
        "batches": [
            {"batch": batch.id, "samples": len(batch), "duration": round(float(np.ptp(batch.time)), 6)}
            for batch in batches
        ],
        "tags": [
            {
                "tag": tag,
                "unit": batches.units.get(tag),
                "min": None if np.isnan(low) else float(low),
                "max": None if np.isnan(high) else float(high),
                "missing": int(count),
            }
            for tag, low, high, count in zip(batches.tags, lowest, highest, missing, strict=True)
        ],
        "set_aside": list(batches.set_aside),
    }
