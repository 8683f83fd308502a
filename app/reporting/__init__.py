"""Presentation of results for the window, terminal and report: text, tables and charts."""
