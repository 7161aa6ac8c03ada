"""What each output adds to a run, on a flood, which has the most flows and hosts for its size."""

from collections.abc import Iterator

from benchmarks.frame import FLOWHAWK, Bench, Result, rate
from benchmarks.inputs import flood, warm_up


def measure(bench: Bench) -> Iterator[Result]:
    count = 100_000 if bench.quick else 1_000_000
    detect = [FLOWHAWK, "detect", flood(bench, count)]
    with_flows = bench.scratch / "eve-flows.toml"
    with_flows.write_text("[outputs]\neve_flows = true\n")
    outputs = {
        "CSV verdicts": ["--verdicts", bench.scratch / "verdicts.csv"],
        "Parquet verdicts": ["--verdicts", bench.scratch / "verdicts.parquet"],
        "the report": ["--report", bench.scratch / "report.html"],
        "EVE flow records": ["--eve", "-", "--config", with_flows],
    }
    warm_up(bench)
    alone = bench.time(detect, repeats=2)
    for name, options in outputs.items():
        timing = bench.time([*detect, *options], repeats=2)
        ours, before = rate(count, "flows", timing), f"alerts alone: {rate(count, 'flows', alone)}"
        yield Result(f"Flood with {name}, CPU time", ours, before, timing.cpu / alone.cpu)
