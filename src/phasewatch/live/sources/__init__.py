"""The plant's protocols. A source turns what it hears into calls on its units' `Inlet`s."""
