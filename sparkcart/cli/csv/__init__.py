"""Text files as people save them: their layout, then what each column holds."""
