"""The service: sources feed the plant's units, the store keeps everything, and the web shows it."""
