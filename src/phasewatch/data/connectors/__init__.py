"""A plant's own systems: databases, OPC UA servers and PI. The reader and the service share these.

They fetch and store. What a table's columns mean, and how readings become batches, is left to the reader.
Each imports its libraries only when it is used.
"""
