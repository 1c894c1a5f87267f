"""Units, batches and alarms. They take samples and give events, with no I/O and no clock of their own."""
