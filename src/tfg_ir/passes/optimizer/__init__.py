"""The default pipeline, and those of its steps that are not rules."""
