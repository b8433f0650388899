"""Write a length of time for people. It always has units, so that it cannot be read as a time of day."""

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_MAX_PLAIN_SECONDS = 2 * _MINUTE


def duration(seconds: float, decimals: int = 0) -> str:
    """Return a text such as "45 s", "7 min 5 s", "1 h 28 min" or "3 d 4 h". `decimals` applies under two minutes."""
    if round(seconds, decimals) < _MAX_PLAIN_SECONDS:
        return f"{seconds:.{decimals}f} s"
    if round(seconds) < _HOUR:
        minutes, rest = divmod(round(seconds), _MINUTE)
        return f"{minutes} min {rest} s" if rest else f"{minutes} min"
    if round(seconds / _MINUTE) < _DAY / _MINUTE:
        hours, minutes = divmod(round(seconds / _MINUTE), _HOUR // _MINUTE)
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    days, hours = divmod(round(seconds / _HOUR), _DAY // _HOUR)
    return f"{days:,} d {hours} h" if hours else f"{days:,} d"


def rough_duration(seconds: float) -> str:
    """Write an estimate, which supports fewer digits: no seconds from two minutes on, no minutes from three hours."""
    for least, unit in ((3 * _DAY, _DAY), (3 * _HOUR, _HOUR), (_MAX_PLAIN_SECONDS, _MINUTE)):
        if seconds >= least:
            return duration(unit * round(seconds / unit))
    return duration(seconds)
