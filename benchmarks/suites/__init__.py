"""One module for each suite, with a line of docstring and `measure(bench) -> Iterator[Result]`."""
