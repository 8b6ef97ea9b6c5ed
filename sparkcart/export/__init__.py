"""A tree as SQL, PMML or DOT."""
