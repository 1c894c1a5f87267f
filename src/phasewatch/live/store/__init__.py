"""The database: durable writes, and reading the past back."""
