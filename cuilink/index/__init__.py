"""An index folder, opened read-only and memory-mapped."""
