"""What a run read, what it passed over, and what the site's own rules hid."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from flowhawk.alerts.alert import Alert
from flowhawk.alerts.allow import Allow
from flowhawk.capture.packets import NOT_IP, SKIP_REASONS
from flowhawk.outputs.wording import share_text, short_number
from flowhawk.schema.tally import Tally

MUCH_SKIPPED = 0.1
"""Past this share of the packets and rows, a run without incidents is not presented as a calm one."""

_SILENCED = re.compile(r"flagged flows that (.+) silenced")
_EVICTED = re.compile(r"(.+) that a full table (?:gave up|closed early)")
_NO_LOSS = ("duplicate ", "repeated ", "records that are not flows", "intervals without traffic")
"""The start of each reason for skipping input that holds no traffic of its own."""
_MARK = re.compile(r"mark (\d+)")


def mark_label(incident: int) -> str:
    """The label of a mark's rules, under which the tally counts what they hide."""
    return f"mark {incident}"


def marked_incidents(labels: Iterable[str]) -> dict[str, int]:
    """The incident of each label that is a mark's."""
    return {label: int(found[1]) for label in labels if (found := _MARK.fullmatch(label))}


def outgrown_marks(alerts: Iterable[Alert], marks: Sequence[Allow]) -> set[int]:
    """The incidents that were marked false, and have since gained a controller that the mark does not cover."""
    labels, outgrown = {entry.label for entry in marks}, set()
    for alert in alerts:
        if alert.controllers and (label := mark_label(alert.incident)) in labels:
            covered = {place for entry in marks if entry.label == label for place in (*entry.targets, *entry.domains)}
            if not covered.issuperset((*alert.targets, *(alert.names if alert.relays else ()))):
                outgrown.add(alert.incident)
    return outgrown


def hidden_by_label(tally: Tally) -> Counter[str]:
    return Counter({found[1]: n for reason, n in tally.skipped.items() if (found := _SILENCED.fullmatch(reason))})


def hidden_by_mark(tally: Tally) -> Counter[int]:
    labels = hidden_by_label(tally)
    return Counter({incident: labels[label] for label, incident in marked_incidents(labels).items()})


def hidden(tally: Tally) -> list[str]:
    """Such as "12 flagged flows that the allow-list silenced". All marks are counted together."""
    counts: Counter[str] = Counter()
    for label, count in hidden_by_label(tally).items():
        counts["incidents marked false" if _MARK.fullmatch(label) else label] += count
    return [
        f"{count:,} flagged flow{'s' * (count != 1)} that {label} silenced" for label, count in counts.most_common()
    ]


def evicted(tally: Tally) -> list[str]:
    """One line on the evidence that full tables gave up, or none."""
    counts = [f"{n:,} {found[1]}" for reason, n in tally.skipped.most_common() if (found := _EVICTED.fullmatch(reason))]
    return [f"from full tables: {', '.join(counts)}"] if counts else []


def unread(tally: Tally) -> Counter[str]:
    """What was skipped, by reason, without what was hidden or evicted."""
    skipped = tally.skipped.items()
    return Counter({why: count for why, count in skipped if not (_SILENCED.fullmatch(why) or _EVICTED.fullmatch(why))})


def unread_warning(tally: Tally) -> str:
    """A sentence if so much was skipped that the result may mislead, and otherwise nothing."""
    lost = Counter({reason: count for reason, count in unread(tally).items() if not reason.startswith(_NO_LOSS)})
    unit = max(("packets", "rows", "records"), key=lambda unit: tally.read[unit])
    if lost[SKIP_REASONS[NOT_IP]] < tally.read[unit] / 2:  # ARP is a large share of a quiet link.
        del lost[SKIP_REASONS[NOT_IP]]
    if not lost or lost.total() < MUCH_SKIPPED * tally.read[unit]:
        return ""
    reason, count = lost.most_common(1)[0]
    share = f", {share_text(count, tally.read[unit])} of the {unit}" if count <= tally.read[unit] else ""
    return f"Much of the input was not scored: {count:,} {reason}{share}."


def no_flows(tally: Tally) -> str:
    if not tally.skipped:
        return "No flows: the input held no packets or rows."
    reason, count = tally.skipped.most_common(1)[0]
    return f"No flows: nothing in the input could be used. Skipped {count:,} {reason}."


def read_text(tally: Tally) -> str:
    """Such as: 2 files, 1,000 packets, 1.2 MB, 80 flows."""
    order = dict.fromkeys(["files", "packets", "bytes", "rows", "flows", *tally.read])
    amounts = [
        short_number(count, "B") if unit == "bytes" else f"{count:,} {unit.removesuffix('s') if count == 1 else unit}"
        for unit in order
        if (count := tally.read[unit])
    ]
    return ", ".join(amounts) or "nothing"
