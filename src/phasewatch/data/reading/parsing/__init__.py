"""From cells to numbers and times, in whatever notation they were written."""
