"""An incident as a Wireshark display filter."""

from flowhawk.alerts.distinct import LISTED
from flowhawk.alerts.services import service_name
from flowhawk.alerts.totals import Totals, address_texts
from flowhawk.schema.flow import SECOND


def _traffic(totals: Totals, ipv6: bool) -> list[str]:
    """The ways in which a packet can be of the incident's protocols and ports; none if any packet will do."""
    counts = totals.counts
    protocols = [name for name in ("tcp", "udp") if counts[name]]
    if counts["tcp"] + counts["udp"] + counts["icmp"] < totals.known or (len(totals.ports) and not protocols):
        return []
    services = (service_name(service).partition("/") for service in sorted(totals.services.busiest["value"].tolist()))
    options = [f"{name}.port == {port}" for name, _, port in services if port]
    options = options if len(totals.ports) <= LISTED else protocols
    if protocols:  # Wireshark shows the protocol and the ports only in a packet's last fragment.
        options.append("ipv6.fraghdr.more == 1" if ipv6 else "ip.flags.mf == 1")
    if counts["icmp"]:  # An ICMP error quotes the packet that caused it, which is other traffic.
        options.append(f"({'icmpv6' if ipv6 else 'icmp'} && !udp && !tcp)")
    return options


def wireshark_filter(totals: Totals) -> str:
    """The filter shows both directions. Addresses or ports that are too many to list are left out of it."""
    terms, ends = [], [address_texts(hosts.most()) for hosts in (totals.sources, totals.targets)]
    for hosts, addresses in zip((totals.sources, totals.targets), ends, strict=True):
        if len(hosts) <= LISTED:
            terms.append([f"{'ipv6' if ':' in address else 'ip'}.addr == {address}" for address in addresses])
    terms.append(_traffic(totals, ipv6=":" in ends[1][0]))
    terms.append([f"frame.time_epoch >= {totals.times['start'] // SECOND}"])
    terms.append([f"frame.time_epoch <= {totals.times['limit'] // SECOND + 1}"])
    return " && ".join(f"({' || '.join(options)})" if len(options) > 1 else options[0] for options in terms if options)
