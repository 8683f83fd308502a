"""Dialogs and jobs for scanning, importing and editing image sources."""
