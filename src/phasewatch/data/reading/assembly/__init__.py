"""From an archive's blocks to batches. `assembler` is the way in.

First comes what takes all the data to decide: `cutting`, `keys` and `roles`. Then `building` makes one batch
at a time, `counters` examines the first of them, and `account` words what was set aside.
"""
