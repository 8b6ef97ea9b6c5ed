"""Breadth-first growth: which requests go in the next pass, and which nodes are finished in one task."""
