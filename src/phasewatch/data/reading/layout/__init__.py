"""Which column of a table of data does what. `guessing` is the way in."""
