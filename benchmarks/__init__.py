"""Speed and memory beside peers, measured side by side: `python -m benchmarks --help`."""
