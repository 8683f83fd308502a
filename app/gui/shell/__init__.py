"""Application startup, the main window and the view of an open project."""
