"""Batches, labels, and the reading and writing of tables.

Other packages use only the modules at this level. `reading` drives five stages, a folder each:

1. `tables`: files, folders, workbooks and frames become tables of cells under a header.
2. `layout`: each column of a table gets its role.
3. `parsing`: cells become numbers and times.
4. `blocks`: all tables, chunk by chunk, become arrays in one archive.
5. `assembly`: the archive becomes batches, with an account of what was set aside.
"""
