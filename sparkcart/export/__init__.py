"""Writes a tree as SQL, PMML, DOT, rules and words. All of them start from the sets of values in `value_sets`."""
