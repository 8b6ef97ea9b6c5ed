"""What a tree is: its schema, conditions, nodes, prediction, pruning and JSON."""
