"""Batches and what is known of them, and the reading and writing of tables.

Other packages use only the modules at this level, and the names that `reading` itself offers.
"""
