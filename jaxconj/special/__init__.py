"""Special functions: arrays of one float type in, arrays out."""
