"""Labelled flows to a model file, and the workbench that measures it."""
