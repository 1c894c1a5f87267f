"""From containers to tables. `finding` is the way in; whatever the container, the result is a `Table`."""
