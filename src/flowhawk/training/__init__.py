"""Labelled flows to a model file, and the workbench that measures it."""

import os

# OpenMP's threads spin while they wait for each other, which on a busy machine slows a small network many times over.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
