"""Measuring a tree on a labelled DataFrame."""
