"""From an archive's blocks to batches. `assembler` is the way in.

First comes what takes all the data to decide: `dates`, `cutting`, `roles` and `tags`. Then `building` makes
one batch at a time, with `clocks`, `sampling` and `ordering`, and `account` words what was set aside.
"""
