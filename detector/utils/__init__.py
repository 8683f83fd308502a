"""File, cache, process and progress utilities. Only `disk_cache` loads torch."""
