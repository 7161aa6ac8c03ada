"""The phrases that alerts' sentences are made of."""

from flowhawk.alerts.distinct import Distinct
from flowhawk.alerts.totals import Totals, address_texts
from flowhawk.schema.text import count_text, time_text


def hosts_text(hosts: Distinct, noun: str) -> str:
    if len(hosts) <= 2:
        return " and ".join(address_texts(hosts.most()))
    return count_text(len(hosts), noun) if hosts.exact else f"about {count_text(round(len(hosts), -3), noun)}"


def domain_names(totals: Totals) -> tuple[str, ...]:
    return tuple(name.decode("latin-1") for name in totals.domains.most().tolist())


class Phrases:
    """An incident's totals in words."""

    def __init__(self, totals: Totals) -> None:
        counts = totals.counts
        protocol = "UDP " if counts["udp"] and not counts["tcp"] else ""
        self.source, self.target = hosts_text(totals.sources, "source"), hosts_text(totals.targets, "host")
        listed = " and ".join(map(str, sorted(totals.ports.most().tolist())))
        ports = count_text(len(totals.ports), f"{protocol}port")
        ports = f"{ports.partition(' ')[2]} {listed}" if len(totals.ports) <= 2 else ports
        self.service = f"{ports} on {self.target}" if len(totals.ports) else self.target
        self.length = time_text(totals.seconds)
        self.span = f"in {self.length}" if totals.seconds else "at once"
        self.flows = count_text(counts["flows"], "connection" if totals.most("tcp") else "flow")
        self._counts = counts

    def requests(self, noun: str = "requests") -> str:
        """The requests that the flows carried, if they were many more than the flows."""
        counts = self._counts
        at_least = "at least " if counts["early"] else ""
        return f", with {at_least}{counts['requests']:,} {noun}" if counts["requests"] > 2 * counts["flows"] else ""
