"""Recipes whose traffic must raise an alert."""
