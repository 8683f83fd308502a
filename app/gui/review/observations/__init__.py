"""The widgets that edit and filter the observations of bursts, and define their fields."""
