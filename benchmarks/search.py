"""How long the dashboard's search takes in a SQLite database of 100,000 batches."""

import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from timeit import repeat

from sqlalchemy import create_engine, insert

from phasewatch.live.store.batch_search import BatchSearch, Outcome, find_batches
from phasewatch.live.store.history import LAST_ID
from phasewatch.live.store.tables import batches, metadata

COUNT = 100_000
SEARCHES = {
    "The newest": BatchSearch(),
    "A name that no batch has": BatchSearch(search="nothing"),
    "The same, with letters beyond ASCII": BatchSearch(search="öl Süd"),
    "An outcome that no batch has": BatchSearch(outcome=Outcome.UNSCORED),
    "The oldest day": BatchSearch(until=datetime(1970, 1, 2, tzinfo=UTC)),
}


def main():
    shared = {"unit": "R1", "model": "", "joined": False, "scored": 400, "alarmed": 9, "fault": "feed_step"}
    rows = [
        {"id": at, "batch": f"{'CAMPAIGN_' * 5}{at}", "started": 600 * at, "ended": 600 * at + 500} | shared
        for at in range(COUNT)
    ]
    print("| Search | CPU time |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder, create_engine(f"sqlite:///{folder}/db").begin() as sql:
        metadata.create_all(sql)
        sql.execute(insert(batches), rows)
        for name, search in SEARCHES.items():
            find = partial(find_batches, sql, search, LAST_ID, 101)
            print(f"| {name} | {1000 * sorted(repeat(find, timer=time.process_time, number=1))[2]:.0f} ms |")


if __name__ == "__main__":
    main()
