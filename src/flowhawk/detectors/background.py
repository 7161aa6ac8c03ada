"""The Internet's background noise, which is one running incident for each family."""

from flowhawk.alerts.incident import Incident
from flowhawk.alerts.sentences import Phrases
from flowhawk.alerts.services import service_name
from flowhawk.alerts.signatures import Description, Signature
from flowhawk.alerts.totals import address_texts

_NEXT_STEP = "Nothing is urgent. Check that each of these services should face the Internet."
SIGNATURES = {
    "scan": Signature(1000199, "Background scanning", 3, _NEXT_STEP, "T1595", "Active Scanning"),
    "brute-force": Signature(1000399, "Background password guessing", 3, _NEXT_STEP, "T1110", "Brute Force"),
    "web": Signature(1000499, "Background web probing", 3, _NEXT_STEP, "T1595.003", "Wordlist Scanning"),
    "anomaly": Signature(1000899, "Background noise", 3, _NEXT_STEP),
}


def describe_background(incident: Incident) -> Description:
    totals = incident.totals
    say, busiest = Phrases(totals), ", ".join(map(service_name, totals.services.most(3).tolist()))
    message = f"{say.source} outside tried {say.target}: {say.flows} {say.span}, most on {busiest}"
    sources = ", ".join(address_texts(totals.sources.most(3)))
    reason = f"many unrelated sources each tried a little; the busiest were {sources}"
    return Description(SIGNATURES[incident.family], message, (reason,))
