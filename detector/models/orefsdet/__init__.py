"""The Faster OreFSDet architecture."""
