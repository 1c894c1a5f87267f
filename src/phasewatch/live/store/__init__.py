"""The database. The SQL is written once; `sqlite.py` and `postgres.py` hold what differs."""
