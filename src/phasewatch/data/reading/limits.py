"""How much reading accepts. Each limit is far above real use, and is checked before the memory is taken."""

from phasewatch.errors import InputError

READ_BYTES = 32 * 2**30  # of one file, decompressed, and of all that is held in memory
STREAMED_BYTES = 2**40  # the same, when batches are taken in parts
WORKBOOK_BYTES = 2 * 2**30  # decompressed
SHEET_CELLS = 100_000_000
LINE_BYTES = 4 * 2**20
EXPANSION = 250  # decompressed bytes per compressed byte
FREE_EXPANSION = 64 * 2**20  # decompressed bytes before that is checked
TAGS = 10_000
COLUMNS = TAGS + 100
SAMPLES = 2_000_000  # in one batch
BATCH_CELLS = 500_000_000


def require_within(count: float, limit: int, what: str, source: str) -> None:
    if count > limit:
        raise InputError(f"{source}: too many {what}: the limit is {limit:,}")
