"""The user's table as blocks of numbers: its profile, its encoding, its bins and its folds."""
