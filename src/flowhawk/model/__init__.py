"""Flows to verdicts."""
