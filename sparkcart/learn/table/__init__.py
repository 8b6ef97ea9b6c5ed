"""The user's table: read once, encoded, and passed over on executors."""
