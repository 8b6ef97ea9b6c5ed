"""Growing a tree, level by level, and the rows in memory that it can grow on."""
