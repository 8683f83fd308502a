"""SQL queries. Each takes a `Session`; the calling workflow owns the transaction."""
