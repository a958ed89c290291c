"""Learn from labelled phrases: `cuilink train`."""
