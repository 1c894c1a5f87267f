"""From tables to arrays, a chunk at a time. `archive` is the way in.

Nothing is decided here that takes all the data to know, such as the order of day and month.
"""
