"""Verdicts to a few explained alerts."""
