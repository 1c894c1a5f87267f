"""The service. Imports point down this list:

`web` answers requests, `app` runs the plant, `sources` speak its protocols, `store` holds all the SQL,
and `domain` decides what happens to units, batches and alarms.
"""
