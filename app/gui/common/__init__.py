"""Theme, widget factories, dialogs, actions and background workers."""
