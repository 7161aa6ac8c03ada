"""A column of times, taken apart without deciding what is ambiguous."""

import re
from datetime import date

import numpy as np
import polars as pl

from flowhawk.schema.flow import DAY, HOUR, MINUTE, SECOND
from flowhawk.tables.cells import as_text

READINGS = ("day_first", "month_first")

_LAST_TIME = 7_258_118_400 * SECOND  # The year 2200. Later ones are faults, and would overflow others' calendars.
_SPREADSHEET_EPOCH = 25569  # 1 January 1970, in a spreadsheet's count of days.
_SPREADSHEET_DAYS = (30_000, 80_000)  # 1982 to 2119; as seconds, these would all be on the first day of 1970.

_TIME = (
    (
        r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
        r"(?<date>(?:\d{1,4}|[a-z]{3,9})[-/. ]+(?:\d{1,2}|[a-z]{3,9})[-/., ]+(?:\d{4}|\d{1,2}))"
        r"(?:[t ,_@]+(?<hour>[01]?\d|2[0-3])[:.](?<minute>[0-5]\d)"
        r"(?:[:.](?<second>[0-5]\d|60)(?:[.,](?<fraction>\d+))?)?"
        r"\s*(?:(?<half>[ap])\.?\s?m\.?)?"
        r"\s*(?<zone>z|utc|gmt)?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
    )
    .replace(r"\d", "[0-9]")
    .replace(r"\s", " ")
)  # ASCII classes match several times faster.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_METERS_TIME = r"^[0-9]{2}/[0-9]{2}/20[0-9]{2} [0-9]{2}:[0-9]{2}:[0-5][0-9]$"
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f")


def time_parts(cells: pl.Series, may_count_days: bool = False) -> pl.DataFrame:
    """A row for each cell.

    `day_first` and `month_first` are its date in each reading, null if it has none; `time` is microseconds since
    midnight; `offset` is its distance from UTC, null if it does not say; `bare` is whether it is spelt as the old
    meters spelt it: with slashes, the year last, and no AM or PM.
    """
    if cells.dtype in (pl.Datetime, pl.Date):
        return _of_count(cells.dt.epoch("us"), bool(getattr(cells.dtype, "time_zone", None)))
    text = as_text(cells)
    if (text.head(1).str.contains(r"^\d{4}-")).all():
        for spelling in _ISO_FORMATS:  # Much faster than the pattern, on times that are all different.
            if _iso(text.head(1), spelling).null_count() == 0:
                times = _iso(text, spelling)
                if times.null_count() == text.null_count():
                    return time_parts(times)
    if text.str.contains(_METERS_TIME).all() and (parts := _of_meters(text)) is not None:
        return parts
    if (numbers := text.cast(pl.Float64, strict=False)).null_count() == text.null_count():
        return _of_number(numbers, may_count_days)
    distinct = text.unique()
    which = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    return _of_text(distinct.str.strip_chars().str.strip_chars('"'), may_count_days)[which]


def plain_seconds(cells: pl.Series) -> np.ndarray | None:
    """Microseconds, if every cell is a number of seconds since 1970. This is a short cut past `time_parts`."""
    if cells.dtype not in (pl.String, pl.Enum):
        return None
    seconds = as_text(cells).cast(pl.Float64, strict=False).to_numpy()
    return np.rint(seconds * SECOND).astype("i8") if ((seconds >= 0) & (seconds * SECOND < _LAST_TIME)).all() else None


def _iso(text: pl.Series, spelling: str) -> pl.Series:
    return text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)


def _of_meters(text: pl.Series) -> pl.DataFrame | None:
    """CICFlowMeter's spelling, without the general pattern. None if a cell is not a time."""
    one, other = (_iso(text, f"{order}/%Y %H:%M:%S") for order in ("%d/%m", "%m/%d"))
    either = one.fill_null(other)
    if either.has_nulls():
        return None
    parts = {"day_first": one.dt.date(), "month_first": other.dt.date(), "time": either.to_physical() % DAY}
    return pl.DataFrame(parts).with_columns(offset=pl.lit(None, pl.Int64), bare=True)


def _of_count(microseconds: pl.Series, in_utc: bool | pl.Series) -> pl.DataFrame:
    count = pl.when(pl.col("count").is_between(-DAY, _LAST_TIME)).then("count")
    day = (count // DAY).cast(pl.Date)
    frame = microseconds.to_frame("count").with_columns(utc=in_utc, bare=False)
    offset = pl.when("utc").then(pl.lit(0, pl.Int64))
    return frame.select(day_first=day, month_first=day, time=count % DAY, offset=offset, bare="bare")


def _of_number(numbers: pl.Series, may_count_days: bool) -> pl.DataFrame:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, or a spreadsheet's days: the size tells which."""
    number = pl.col("number")
    days = number.is_between(*_SPREADSHEET_DAYS) & may_count_days
    count = (
        pl.when(days)
        .then(((number - _SPREADSHEET_EPOCH) * 86400).round(3) * SECOND)
        .when(number < 1e11)
        .then(number * SECOND)
        .when(number < 1e14)
        .then(number * 1000)
        .when(number < 1e17)
        .then(number)
        .otherwise(number / 1000)
    )
    read = numbers.to_frame("number").select(count=count.round().cast(pl.Int64, strict=False), utc=~days)
    return _of_count(read["count"], read["utc"])


def _readings(text: str) -> tuple[date | None, date | None]:
    first, second, last = re.split("[-/., ]+", text)
    if first.isdigit() and len(first) == 4:
        return (_date(first, second, last),) * 2
    day_first, month_first = _date(last, second, first), _date(last, first, second)
    return (day_first, month_first) if (first + second).isdigit() else (day_first or month_first,) * 2


def _date(year: str, month: str, day: str) -> date | None:
    century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
    try:
        found = date(century + int(year), int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day))
    except ValueError:
        return None
    return found if 1969 <= found.year < 2200 else None


def _of_text(text: pl.Series, may_count_days: bool) -> pl.DataFrame:
    def whole(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    parts = text.str.to_lowercase().str.extract_groups(_TIME).struct.unnest()
    dates = parts["date"].drop_nulls().unique()
    readings = pl.DataFrame([_readings(day) for day in dates], dict.fromkeys(READINGS, pl.Date), orient="row")
    meridiem = pl.col("half").is_not_null()
    hour = pl.when(meridiem & (whole("hour") <= 12)).then(whole("hour") % 12 + 12 * (pl.col("half") == "p"))
    seconds = hour.otherwise(whole("hour")) * 3600 + whole("minute") * 60 + whole("second").fill_null(0)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.slice(0, 6).cast(pl.Int64, strict=False)
    east = whole("zone_hour") * HOUR + whole("zone_minute").fill_null(0) * MINUTE
    signed = pl.when(pl.col("sign") == "-").then(-east).otherwise(east)
    written = parts.join(readings.with_columns(dates), "date", "left", maintain_order="left").select(
        *READINGS,
        time=pl.when(pl.col("date").is_not_null()).then(seconds.fill_null(0) * SECOND + fraction.fill_null(0)),
        offset=pl.coalesce(signed, pl.when(pl.col("zone").is_not_null()).then(0)),
        bare=~meridiem & pl.col("date").str.contains(r"^\d\d?/\d\d?/"),
    )
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if numbers.null_count() == len(numbers):
        return written
    return pl.DataFrame(
        [one.zip_with(numbers.is_not_null(), written[one.name]) for one in _of_number(numbers, may_count_days)]
    )
