"""Undoable edits of species, examples, boxes and review decisions."""
