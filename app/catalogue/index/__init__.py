"""The columnar index: results as NumPy arrays, for filtering a million images interactively."""
