"""Survey statistics on arrays: independent events, trap effort and relative abundance."""
