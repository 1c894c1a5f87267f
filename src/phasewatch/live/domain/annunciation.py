"""From a batch's verdicts to its alarms. Each verdict counts, however the samples were grouped."""

from phasewatch.live.domain.alarms import Alarms, Kind
from phasewatch.live.domain.batch import Batch
from phasewatch.live.domain.editions import MOST_NAMED, Edition, listing
from phasewatch.live.domain.outlook import off_spec_words
from phasewatch.live.domain.symptoms import Symptoms
from phasewatch.model.schema import Schema
from phasewatch.model.status import Status
from phasewatch.model.verdicts import Verdict
from phasewatch.report.wording import TIMING_CAUSES, beyond_spec

ABSENT_FOR = 3  # samples that tags must stay lost before they raise an alarm


def annunciate(
    batch: Batch,
    verdict: Verdict,
    symptoms: Symptoms | None,
    alarms: Alarms,
    now: float,
    late_from: float | None = None,
) -> None:
    """Raise or clear the process alarm, and tell of it again when more goes wrong or it gets much worse."""
    if not verdict.alarm:
        alarms.clear(Kind.PROCESS, batch.name, now)
    if not symptoms:
        return
    if not (alarm := alarms.active(Kind.PROCESS, batch.name)):
        first = symptoms.causes or filter(None, [verdict.tag])
        alarms.appear(
            Kind.PROCESS, batch.name, _words(batch, verdict, symptoms), now, first, symptoms.peak, late_from
        )
    elif alarm.level is None:  # the first release kept no level and no causes
        alarms.adopt(alarm, symptoms.causes, symptoms.peak)
    else:
        causes = dict.fromkeys([*verdict.status.out_of_spec, *symptoms.causes])
        new = [tag for tag in causes if tag not in alarm.causes]
        worse = alarm.is_news((), symptoms.level)
        if new or worse or symptoms.crept or symptoms.renamed:
            told = [tag for tag in alarm.causes if tag in symptoms.abnormal]
            others = [tag for tag in dict.fromkeys(new + symptoms.crept + told) if tag != verdict.tag]
            words = _words(batch, verdict, symptoms, others, worse)
            alarms.appear(
                Kind.PROCESS, batch.name, words, now, new, symptoms.peak if new or worse else None, late_from
            )


def annunciate_off_spec(
    batch: Batch, verdict: Verdict, alarms: Alarms, now: float, late_from: float | None
) -> None:
    """It is told again only when a further attribute is likely to miss its spec."""
    assert batch.edition
    if not (likely := verdict.off_spec):
        return alarms.clear(Kind.OFF_SPEC, batch.name, now)
    alarm, targets = alarms.active(Kind.OFF_SPEC, batch.name), [each.target for each in likely]
    if not alarm or alarm.is_news(targets, None):
        words = " ".join(off_spec_words(each, batch.edition.model.schema) for each in likely[:MOST_NAMED])
        alarms.appear(Kind.OFF_SPEC, batch.name, words, now, targets, late_from=late_from)
    return None


def _words(
    batch: Batch, verdict: Verdict, symptoms: Symptoms, tags: list[str] | None = None, worse: bool = False
) -> str:
    assert batch.edition
    status, named = verdict.status.facts, ", together with ".join(symptoms.faults)
    reasons = _out_of_spec(verdict, batch.edition.model.schema) if status.out_of_spec else []
    reasons += [f"{TIMING_CAUSES[status.timing].capitalize()}."] if status.timing in TIMING_CAUSES else []
    sentences = (
        *reasons,
        f"Likely fault: {named}." if named else None if reasons else "Abnormal, cause unknown.",
        f"Leading tag: {verdict.tag}.",
        f"Abnormal too: {listing(tags)}." if tags else None,
        f"The score has risen to {verdict.score:.3g}." if worse else None,
        batch.caution,
    )
    return " ".join(filter(None, sentences))


def _out_of_spec(verdict: Verdict, schema: Schema) -> list[str]:
    values = {each.tag: each.value for each in verdict.readings}
    tags = verdict.status.out_of_spec[:MOST_NAMED]
    return [f"Out of spec: {beyond_spec(tag, values[tag] or 0.0, schema)}." for tag in tags]


class TagWatch:
    """The tags that a batch is blind to. Those lost in the batch before stay lost until they are read."""

    def __init__(self, lost: frozenset[str]) -> None:
        self.lost = lost
        self._absent_for = 0

    def step(self, status: Status, edition: Edition) -> bool:
        """Whether `lost` has changed. With no readings at all, the silence alarm speaks."""
        if not status.scored or not (status.missing or status.lost or self.lost or self._absent_for):
            return False
        absent, usual = {*status.missing, *status.lost}, edition.usual_tags
        lost = usual.intersection(status.lost) | (self.lost & absent)
        if 2 * len(usual & absent) > len(usual):
            lost |= usual & absent
        if 2 * len(status.lost) > len(edition.model.tags):
            lost |= set(status.lost)
        self._absent_for = self._absent_for + 1 if lost - self.lost else 0
        before, self.lost = self.lost, lost if self._absent_for >= ABSENT_FOR else lost & self.lost
        return self.lost != before
