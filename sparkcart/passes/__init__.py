"""Passes over a table: what a request is, and what runs a list of them, in memory or on executors."""
