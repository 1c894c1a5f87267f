"""Which column of a table does what: in the data (`guessing`), the batch times and the labels."""
