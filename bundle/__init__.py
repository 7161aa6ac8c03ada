"""Builds the model that ships in the package, and measures it on networks and tools that it has not seen."""
