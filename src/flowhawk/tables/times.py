"""Times, in every spelling that flow tables have."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from flowhawk.schema.columns import TIME
from flowhawk.schema.errors import InputError
from flowhawk.schema.flow import DAY, HOUR, MINUTE, SECOND
from flowhawk.schema.tally import Tally
from flowhawk.tables.spellings import READINGS, plain_seconds, time_parts

BAD_TIME = "rows without a readable time"
DATE_ORDERS = {"dmy": "day_first", "day-first": "day_first", "mdy": "month_first", "month-first": "month_first"}
AFTERNOON_UNTIL = 7
"""On a clock without AM or PM, hours from 1 to this are after noon: the published sets were made in office hours."""
LONGEST_BREAK = 3
"""Days that are at most this far apart belong to one recording, with a weekend in it."""

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)


@dataclass(frozen=True)
class TimeOptions:
    """What the user has said of times that do not speak for themselves."""

    order: str | None = None
    zone: str = "UTC"
    offset: int = 0

    @staticmethod
    def of(date_order: str | None, timezone: str | None) -> "TimeOptions":
        if date_order and date_order.lower() not in DATE_ORDERS:
            raise InputError(f"--date-order {date_order!r} is not one of {', '.join(DATE_ORDERS)}")
        order = DATE_ORDERS[date_order.lower()] if date_order else None
        if not timezone or timezone.upper() in ("UTC", "Z"):
            return TimeOptions(order)
        if offset := _OFFSET.fullmatch(timezone):
            sign, hours, minutes = offset.groups("0")
            return TimeOptions(order, offset=int(f"{sign}1") * (int(hours) * HOUR + int(minutes) * MINUTE))
        try:
            return TimeOptions(order, ZoneInfo(timezone).key)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise InputError(
                f"--timezone {timezone!r} is not a name like Europe/Paris or an offset like +02:00"
            ) from error


@dataclass
class Clock:
    """Reads one table's times. The whole column is looked through, once, only if a time can be read in two ways."""

    file: str
    options: TimeOptions
    tally: Tally
    column: Callable[[], Iterable[pl.Series]]
    may_lack_meridiem: bool = False
    may_count_days: bool = False
    """Whether a small number is a spreadsheet's date. In a column that a tool fills with seconds, it never is."""

    def read(self, cells: pl.Series) -> pl.Series:
        """Times in UTC; null where a cell is not a time."""
        if not self.may_count_days and (seconds := plain_seconds(cells)) is not None:
            return pl.Series(cells.name, seconds).cast(TIME)
        parts = time_parts(cells, self.may_count_days)
        day, time, offset = pl.col("day_first"), pl.col("time"), pl.col("offset")
        if self.options.order:
            day = pl.col(self.options.order)
        elif parts.select(_TWO_READINGS.any()).item():
            day = pl.col(self._order)
        else:
            day = pl.coalesce("day_first", "month_first")
        early = time.is_between(HOUR, (AFTERNOON_UNTIL + 1) * HOUR, closed="left")
        if self.may_lack_meridiem and parts.select(early.any() & _TWELVE_HOURS.all()).item() and self._twelve_hours:
            time = time + early * 12 * HOUR
        written = day.cast(pl.Int64) * DAY + time
        local = written - self.options.offset
        if self.options.zone != "UTC":
            # A time in the hour that the clocks skip is of a clock that has not been put forward yet.
            local = pl.coalesce(self._zoned(written), self._zoned(written - DAY) + DAY)
        return parts.select(pl.coalesce(written - offset, local).cast(TIME).alias(cells.name)).to_series()

    def _zoned(self, written: pl.Expr) -> pl.Expr:
        times = written.cast(pl.Datetime("us"))
        return times.dt.replace_time_zone(self.options.zone, ambiguous="earliest", non_existent="null").dt.epoch("us")

    @cached_property
    def _survey(self) -> pl.DataFrame:
        """The dates in the file, in both readings, and whether its times fit a 12-hour clock."""
        found = []
        for cells in self.column():
            parts = time_parts(cells.unique(), self.may_count_days)
            dated = parts.filter(pl.coalesce(READINGS) >= date(1971, 1, 1))  # The 2018 set has faulty rows of 1970.
            found.append(days := dated.group_by(READINGS).agg(twelve=_TWELVE_HOURS.all()))
            if any(days[order].null_count() for order in READINGS) and not (
                self.may_lack_meridiem and days["twelve"].all()
            ):
                break  # Both questions are answered.
        return pl.concat(found).group_by(READINGS).agg(pl.col("twelve").all())

    @cached_property
    def _twelve_hours(self) -> bool:
        if twelve := self._survey["twelve"].all():
            self.tally.note(f"{self.file} has a 12-hour clock without AM or PM: 1:00 to 7:59 is read as after noon")
        return twelve

    @cached_property
    def _order(self) -> str:
        readings = {order: self._survey[order] for order in READINGS}
        possible = [order for order, days in readings.items() if not days.null_count()]
        if len(possible) == 1:
            return possible[0]
        if not possible:
            raise InputError(
                f"{self.file}: some dates have the day first, others the month; give --date-order dmy or mdy"
            )
        unbroken = [order for order, days in readings.items() if _unbroken(days)]
        order = unbroken[0] if unbroken else "day_first"  # As CICFlowMeter writes it.
        example = self._survey.filter(_TWO_READINGS).sort("day_first").head(1)
        if example.is_empty():
            return order
        first, other = (f"{day.day} {day:%B %Y}" for day in example.select(order, *(set(readings) - {order})).row(0))
        if not unbroken and not readings["day_first"].rank().equals(readings["month_first"].rank()):
            raise InputError(
                f"{self.file}: a date can be {first} or {other}, and the order of the days depends on which;"
                " give --date-order dmy or mdy"
            )
        self.tally.note(f"{self.file}: a date is read as {first}, and could be {other}; --date-order settles it")
        return order


_TWO_READINGS = pl.col("day_first") != pl.col("month_first")
_TWELVE_HOURS = (
    pl.col("time").is_between(HOUR, 13 * HOUR, closed="left")
    & (pl.col("time") % SECOND == 0)
    & pl.col("offset").is_null()
    & pl.col("bare")
) | pl.col("time").is_null()


def _unbroken(days: pl.Series) -> bool:
    return all((later - day).days <= LONGEST_BREAK for day, later in pairwise(days.sort()))
