"""Training the half of the hybrid that follows each host through time."""
