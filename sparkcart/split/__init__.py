"""A node's exact best split, from statistics. The search states requests and does no I/O."""
