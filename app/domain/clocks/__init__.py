"""Camera clocks: the order of files, corrections, and times in file names."""
