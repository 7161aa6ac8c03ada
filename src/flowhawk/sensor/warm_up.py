"""A short run on the demo capture, whose results go nowhere.

It loads, and on a first run compiles, the code that a sensor will need, while the process can still read and write
everywhere and before any alert can be late for it.
"""

from dataclasses import replace

from flowhawk.engine.run import Run
from flowhawk.engine.stages import Alerter
from flowhawk.schema.tally import Tally
from flowhawk.sources.captures import Captures
from flowhawk.sources.finding import DEMO_CAPTURE
from flowhawk.sources.source import Setup, Source


def warm_up(source: Source, alerter: Alerter, setup: Setup) -> None:
    """The alerter is left with no history."""
    source.warm_up()
    tally = Tally()
    trial = Alerter(alerter.scorer, tally, [], setup.config.policy(alerter.scorer.names[2:]))
    Run(trial).read(Captures([DEMO_CAPTURE], replace(setup, tally=tally), gather=0).read(), source.in_order)
    trial.end_timeline()
    alerter.restore({})  # The two share a scorer.
