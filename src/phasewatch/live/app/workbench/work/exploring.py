"""A data set's odd batches, as `explore` finds them."""

from phasewatch.exploration import explore
from phasewatch.live.app.workbench.work.fitting import Study, tables_of
from phasewatch.live.app.workbench.work.process import Desk
from phasewatch.live.app.workbench.work.reading import batches_of
from phasewatch.live.domain.workbench import Recipe
from phasewatch.report import write_report
from phasewatch.report.exploration_charts import order_chart
from phasewatch.report.exploration_page import NO_PROOF


def explore_batches(desk: Desk, study: Study, recipe: Recipe) -> None:
    desk.begin("Loading the batches")
    batches = batches_of(desk, study.batches)
    labels = study.labels_for(batches)
    quality, conditions = (table if table.names else None for table in tables_of(desk, study, batches))
    known = {*batches.tags, *(quality.names if quality else ())}
    specs = {name: spec for name, spec in recipe.specs.items() if name in known}
    desk.begin("Looking for odd batches")
    found = explore(batches, labels or None, quality, conditions, specs or None)
    desk.begin("Writing the report")
    write_report(found, desk.out / "exploration.html")
    summary = found.summary()
    summary["batches"] = found.batches.select("batch", "oddness", "odd", "tag", "finding", "label").to_dicts()
    desk.keep_json(
        "exploration.json",
        summary | {"headline": found.headline, "chart": order_chart(found), "no_proof": NO_PROOF},
    )
