"""The RareCam application."""
