"""Recipes for honest traffic that resembles an attack and must stay silent."""
