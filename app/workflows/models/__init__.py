"""Listing, loading, switching and applying a project's models."""
