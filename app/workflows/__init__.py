"""What a user can do, as plain functions that the window and the commands share."""
