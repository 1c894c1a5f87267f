"""Leads are found where there are some, and only there."""

import numpy as np
import pytest
from plants import changed, gather, make_batches

import phasewatch
from phasewatch.exploration.association import associate
from phasewatch.exploration.held_out import auc, held_out
from phasewatch.exploration.outcomes import Outcome
from phasewatch.exploration.parameters import Parameters

P = Parameters()


def test_the_planted_causes_lead_and_show_early(explored):
    out_of_spec, purity = explored.contrasts
    assert (out_of_spec.outcome, purity.metric) == ("out of spec", "Q²")
    for contrast in explored.contrasts:
        shows_by = {lead.feature.name: lead.shows_by for lead in contrast.leads}
        assert set(list(shows_by)[:2]) == {"volume", "supplier"}
        assert shows_by["supplier"] == 0 < shows_by["volume"] < 50
    assert out_of_spec.score > 0.85
    assert 0.3 < purity.held_out[0] < purity.held_out[0.25] - 0.15


def test_a_list_of_bad_batches_is_enough_and_tells_when_they_part():
    batches = gather(
        changed(batch, "pressure", lambda values: values + 0.02, 50) if place % 3 == 0 else batch
        for place, batch in enumerate(make_batches(60))
    )
    (contrast,) = phasewatch.explore(batches, dict.fromkeys(batches.ids[::3], "cloudy")).contrasts
    (lead,) = contrast.leads
    assert (contrast.outcome, lead.feature.name) == ("cloudy", "pressure")
    assert 50 < lead.shows_by <= 79
    assert contrast.held_out[0.5] < 0.7 < 0.85 < contrast.score


def test_a_tag_that_drifts_while_quality_worsens_is_no_lead():
    batches = gather(
        changed(batch, "pressure", lambda values, place=place: values + 0.002 * place, 0)
        for place, batch in enumerate(make_batches(60))
    )
    (contrast,) = phasewatch.explore(batches, dict.fromkeys(batches.ids[35:], "cloudy")).contrasts
    assert (contrast.leads, contrast.confounded, contrast.bunched) == ((), ("pressure",), True)
    assert contrast.description.startswith("No lead among")


def test_too_few_bad_batches_are_said_to_be():
    found = phasewatch.explore(make_batches(20), {"G1": "cloudy"})
    assert found.contrasts == ()
    assert found.notes == (
        "No leads were sought for cloudy: it has 1 bad and 19 good batches, and needs 3 of each.",
    )


def test_the_chance_of_any_false_lead_holds_over_many_features():
    random, one_campaign, quick = np.random.default_rng(0), np.zeros(40, int), Parameters(shuffles=500)
    least = [
        associate(
            random.exponential(size=(40, 100)), 1.0 * (random.random(40) < 0.3), one_campaign, 0.1, quick
        ).p_value.min()
        for _ in range(80)
    ]
    assert 0.02 <= np.mean(np.array(least) <= 0.1) <= 0.2


def test_nothing_held_out_leaks_into_the_fit():
    random = np.random.default_rng(1)
    bad = np.arange(60) % 2
    scores = [
        held_out(random.normal(size=(60, 500)), 500, Outcome("", 1.0 * bad, True, bad), P) for _ in range(8)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.08)


def test_the_auc_counts_pairs():
    random = np.random.default_rng(2)
    values, bad = 1.0 * random.integers(5, size=30), random.random(30) < 0.4
    pairs = np.sign(values[bad, None] - values[~bad])
    assert auc(values, bad) == pytest.approx((pairs.mean() + 1) / 2)
