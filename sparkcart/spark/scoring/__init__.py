"""Adding a tree's predictions and explanations to a DataFrame."""
