"""The small tables that come with the data: batch times, labels, attributes and specs."""
