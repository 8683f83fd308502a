"""Deployments, field sheets and survey results."""
