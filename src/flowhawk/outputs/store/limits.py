"""Keeps the store within its limits of age and size. Marks are never removed."""

import sqlite3

from flowhawk.outputs.store.writing import remove_incidents
from flowhawk.schema.flow import DAY

DAYS, MEGABYTES = 90, 500
SUSPECT_DAYS = 14
"""A channel that has not been suspect for this long leaves the hunting list."""
MOST_ROWS = {"suspects": ("id", "score", 5000), "names": ("host, origin", "stored", 50_000)}
MOST_ROWS["sensors"] = ("name", "stored", 50)
"""For each small table: its key, what decides which rows stay, and how many do."""
AT_ONCE = 2000
"""Incidents removed in one transaction, so that no other writer waits long."""


def remove_old(connection: sqlite3.Connection, now: int, days: int) -> bool:
    """Remove what was last stored too long ago. Return whether more is left to remove."""
    oldest = max(now - days * DAY, 0)
    incidents = connection.execute("SELECT id FROM incidents WHERE stored < ? LIMIT ?", (oldest, AT_ONCE)).fetchall()
    remove_incidents(connection, incidents)
    connection.execute("DELETE FROM suspects WHERE stored < ?", (max(oldest, now - SUSPECT_DAYS * DAY),))
    for table in "activity", "names", "sensors":
        connection.execute(f"DELETE FROM {table} WHERE stored < ?", (oldest,))
    for table, (key, order, most) in MOST_ROWS.items():
        surplus = f"SELECT {key} FROM {table} ORDER BY {order} DESC LIMIT -1 OFFSET {most}"
        connection.execute(f"DELETE FROM {table} WHERE ({key}) IN ({surplus})")
    return len(incidents) == AT_ONCE


def shrink(connection: sqlite3.Connection, megabytes: int) -> int | None:
    """If the store is too large, remove a tenth or less of it, and return how many incidents went.

    The oldest go first, but the open incidents of own hosts last, so that noise cannot push a compromise out.
    """
    query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
    [(size,)] = connection.execute(query + "pragma_page_size")
    if size <= megabytes << 20:
        return None
    [(count, minutes)] = connection.execute("SELECT (SELECT count(*) FROM incidents), (SELECT count(*) FROM activity)")
    if minutes > 25 * count:  # The charts then take more room than the incidents.
        oldest = "SELECT host, minute, sensor FROM activity ORDER BY stored LIMIT ?"
        share = min(minutes // 10 + 1, 25 * AT_ONCE)
        connection.execute(f"DELETE FROM activity WHERE (host, minute, sensor) IN ({oldest})", (share,))
        return 0
    query = "SELECT id FROM incidents ORDER BY EXISTS (SELECT 1 FROM steps WHERE incident = id), stored, end LIMIT ?"
    incidents = connection.execute(query, (min(count // 10 + 1, AT_ONCE),)).fetchall()
    remove_incidents(connection, incidents)
    return len(incidents) or None
