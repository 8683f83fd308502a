"""Finding clock jumps, correcting clocks, and dating undated images."""
