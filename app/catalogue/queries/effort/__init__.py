"""Queries on what trap effort depends on: corrected timestamps and unscanned files."""
