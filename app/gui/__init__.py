"""The desktop interface. No other package imports Qt."""
