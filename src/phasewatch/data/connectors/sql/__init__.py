"""A plant's databases, through SQLAlchemy. The service's own is another matter: see `live/store`."""
