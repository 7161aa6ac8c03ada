"""Everything that flowhawk writes or shows."""
