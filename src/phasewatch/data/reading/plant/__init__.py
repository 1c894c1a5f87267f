"""A unit of plant.toml as data. The service takes its polls and its back-fill from here too."""
