"""Whole methods: making a table ready, CART with pruning, and building a tree by hand."""
