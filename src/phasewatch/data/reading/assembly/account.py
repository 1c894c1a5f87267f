"""What the user is told: how the data was read, and what was set aside."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from phasewatch.data.names import counted, listed, plural
from phasewatch.data.reading.assembly.cutting import DateOrder
from phasewatch.data.reading.blocks.archive import Archive


@dataclass
class Account:
    """Grows as batches are built."""

    unused: dict[str, str]  # why, by column
    rows_outside: int
    duplicate_rows: int = 0
    repeated_readings: int = 0
    empty_batches: list[str] = field(default_factory=list)
    clock_changes: list[str] = field(default_factory=list)  # the batches that had one

    def set_aside(self, archive: Archive, tags: Sequence[str]) -> Iterator[str]:
        words = Counter[str]()
        for tag in tags:
            words.update(archive.tally.words.get(tag, {}))
        if words:
            commonest = ", ".join(f"{word}: {count:,}" for word, count in words.most_common(8))
            yield f"{counted(words.total(), 'cell')} read as missing ({commonest})"
        for why in dict.fromkeys(self.unused.values()):
            names = [name for name, reason in self.unused.items() if reason == why]
            yield f"{plural('column', len(names))} {listed(names, 20)} ({why})"
        yield from archive.options.notes
        if archive.skipped:
            yield f"{listed(archive.skipped)} (no batch data)"
        yield from (f"{counted(count, 'row')} {why}" for why, count in archive.tally.rows.items() if count)
        if self.duplicate_rows:
            yield counted(self.duplicate_rows, "duplicate row")
        if self.repeated_readings:
            yield f"{counted(self.repeated_readings, 'reading')} that repeat a tag's time"
        if self.rows_outside:
            yield f"{counted(self.rows_outside, 'row')} outside any batch"
        if self.empty_batches:
            yield f"{counted(len(self.empty_batches), 'batch')} with no rows ({listed(self.empty_batches)})"
        if self.clock_changes:
            yield f"a change of the clocks in {listed(self.clock_changes)} (kept on the earlier clock)"


def read_as(archive: Archive, columns: dict[str, str], was_cut: bool, dates: DateOrder) -> dict[str, str]:
    """`columns` names the column or tag of each role."""
    forms = [form if count == 1 else f"{form} ({count} tables)" for form, count in archive.forms.items()]
    found = {
        "format": "; ".join(forms),
        "layout": "a column per tag, in tables that are joined"
        if archive.options.hold
        else archive.layout.name,
    }
    found |= {f"{role} column": name for role, name in columns.items()}
    if was_cut and archive.batch_times:
        found["batch times"] = archive.batch_times.source
    elif "batch" not in columns:
        found["batch ids"] = "the names of the files, folders, sheets or tables"
    if dates.assumed:
        first = "day" if dates.day_first else "month"
        found["dates"] = f"{first} first assumed, which changes no batch's elapsed time"
    return found
