"""Creating, opening, locking and relinking projects."""
