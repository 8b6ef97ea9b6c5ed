"""Runs a fit's passes as Spark jobs, on blocks that stay with the executors."""
