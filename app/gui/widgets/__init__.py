"""Reusable widgets that are independent of any page."""
