"""The HTTP routes, and the dashboard that calls them."""
