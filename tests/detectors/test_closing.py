"""Each family's incident closes after the quiet time that docs/alerts.md gives."""

import pytest

from flowhawk.schema import flow as f
from tests.detectors.builders import DAY, HOUR, MINUTE, Run, calls, every, flagged
from tests.detectors.test_detection import ATTACKS

QUIET = {
    "bot": 3 * DAY,
    **dict.fromkeys(("tunnel", "exfiltration", "lateral-movement", "brute-force"), DAY),
    **dict.fromkeys(("scan", "web", "anomaly", "exploit"), 6 * HOUR),
    "dos": 30 * MINUTE,
}
CASES = ATTACKS | {"exploit": [flagged(calls(every(1, 10)), "exploit")]}


@pytest.mark.parametrize("family", QUIET)
def test_an_incident_closes_after_its_familys_quiet_time(family):
    last_sign = (Run(*CASES[family]).alerts[-1].end - calls(0)["start"][0]) / f.SECOND
    for share, closed in ((0.95, False), (1.05, True)):
        run = Run(*CASES[family], calls(last_sign + share * QUIET[family], "10.0.0.200"))
        assert any(alert.status == "closed" for alert in run.before_the_end) == closed
