"""Queries on which files form a deployment, and on the files that the user removed."""
