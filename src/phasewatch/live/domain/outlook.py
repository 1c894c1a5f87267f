"""What a verdict forecasts, as the service tells it."""

from phasewatch.forecast.answers import DURATION, OffSpec
from phasewatch.live.domain.samples import Record
from phasewatch.model.schema import Schema
from phasewatch.model.verdicts import Verdict
from phasewatch.report.wording import percent, quantity


def outlook(verdict: Verdict | None = None, schema: Schema | None = None) -> Record:
    """Without a verdict, nothing is forecast."""
    if not (verdict and schema and (found := verdict.trace.forecasts)):
        return {"forecasts": {}, "time_left": None}
    units, forecasts = {DURATION: schema.time_unit, **schema.quality}, verdict.forecasts
    off_spec, skills = {each.target for each in verdict.off_spec}, found.outlook.forecaster.skills
    left = verdict.time_left
    return {
        "forecasts": {
            target: each._asdict()
            | {"unit": units[target] or None, "off_spec": target in off_spec, "basis": skill.basis}
            for (target, each), skill in zip(forecasts.items(), skills, strict=True)
        },
        "time_left": {
            "forecast": left.forecast,
            "low": left.low,
            "high": left.high,
            "unit": schema.time_unit,
        },
    }


def off_spec_words(likely: OffSpec, schema: Schema) -> str:
    unit, gap = schema.quality.get(likely.target, ""), abs(likely.forecast - likely.limit)
    side, forecast = (
        "lower" if likely.side == "low" else "upper",
        quantity(likely.forecast, unit, gap or None),
    )
    limit = f"{likely.limit:.6g} {unit}".rstrip()
    return (
        f"Likely off spec: {likely.target} is forecast at {forecast}, and its {side} limit is {limit}. "
        f"Its chance of meeting the spec is {percent(likely.in_spec)}."
    )
