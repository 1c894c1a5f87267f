from dataclasses import replace

import browser
import layout
import numpy as np
from plants import faulty, gather, make_batches

import phasewatch
from phasewatch.report import figures, write_report

HOSTILE = "</script><img src=x onerror=alert(1)>"
SHOWN = (
    "() => document.querySelector('.overlay').data?.filter((each) => each.name).map(({name, y}) => [name, y])"
)


def test_any_batches_can_be_laid_over_any_tag(tmp_path):
    batches = gather(make_batches(24), faulty("leak", 3, 1)[0])
    batches = replace(batches, tags=(*batches.tags[:3], HOSTILE, batches.tags[4]))
    quality = {batch.id: {HOSTILE + "!": batch.values[:, 4].mean()} for batch in batches}
    write_report(phasewatch.explore(batches, quality=quality), tmp_path / "report.html")
    with browser.opened((tmp_path / "report.html").as_uri()) as visit:
        page = visit.page
        page.wait_for_function(f"({SHOWN})()?.length === 1")
        page.get_by_role("button", name="Clear").click()
        page.get_by_label("Add batches").select_option(label=f"{HOSTILE} step down")
        page.get_by_label("Tag", exact=True).select_option("level")
        page.get_by_label("Add batches").select_option(label="G3")
        page.wait_for_function(f"({SHOWN})().length === 4 && ({SHOWN})()[3][1].at(-1) > 90")
        for name, drawn in page.evaluate(SHOWN):
            assert np.allclose(drawn, batches[name].values[:, 2], atol=0.01)
        assert page.locator("img").count() == 0
        assert layout.faults_at_every_width(page, [390]) == []
        assert (visit.errors, visit.outside) == ([], [])


def test_a_notebook_gets_the_words_and_the_figures(explored):
    assert explored.problems[0].description in explored._repr_html_()
    assert {"order", "map", "problem: temperature high", "leads: purity"} <= set(figures(explored))
