"""How a tree is found. Nothing here knows Spark."""
