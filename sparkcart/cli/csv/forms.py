"""The forms that a cell can take. The patterns mean the same to Arrow's regex engine and to Java's."""

PADDING = " \t\r\n\x00\u00a0\u202f\u3000\ufeff"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# These stand for a missing value among numbers, dates and booleans. In a text column they are values, as NA is Namibia.
MARKERS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "(null)", "none", "\\n", "?", ".", "-", "--", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)

GROUPING = " '’\u00a0\u202f"
_SIGN = "[-+−]?"
_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"(?:e[-+]?\d+)?"


def _fraction(mark: str, other: str) -> str:
    grouped = rf"{_LEAD}(?:(?:[{other}{GROUPING}]\d{{3}})+|(?:[{other}]\d\d)+[{other}]\d{{3}})(?:[{mark}]\d*)?"
    return rf"{grouped}|(?:\d+[{mark}]\d*|[{mark}]\d+){_EXPONENT}"


_NUMBERS = {
    "whole": rf"0|[1-9]\d{{0,17}}|[1-8]\d{{18}}|{_LEAD}(?:[{GROUPING}]\d{{3}}){{1,5}}",
    "code": r"\d+",  # a leading zero, or too long for 64 bits
    "point?": rf"{_LEAD}\.\d{{3}}",  # 1.234, in which the mark may as well group thousands
    "comma?": rf"{_LEAD},\d{{3}}",
    "float": r"\d+e[-+]?\d+|inf|infinity",
    "point": _fraction(".", ","),
    "comma": _fraction(",", "."),
}
_CURRENCY = "(?:[a-z]{0,2}[$]|[€£¥₹₩₽]|(?:usd|eur|gbp|chf) )"
_UNIT = r"(?: ?[%€£$¥°℃元円]|[ \x{00a0}][^\d\s]{1,7}|(?-i:[a-z]{1,3}|[KMB]))"
MULTIPLIER = r"(?i)(?:\W*|usd|eur|gbp|chf)(?:k|m|b|mn|bn|mio|mrd|mil|[mb]illion|lakhs?|crores?|万|亿)\W*"

_CLOCK = r"(?:t|,? +)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)[ \x{202f}]?([ap]m)?"
# Its groups are the hour, the rest of the clock, AM or PM, and the zone.
TIME = rf"(?:{_CLOCK} ?(z|utc|[-+]\d\d(?::?\d\d)?)?)?"
_MONTH_NAME = f"((?:{'|'.join(MONTHS)})[a-z]*)"
_TO_12, _TO_31 = "(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"

# Each has three groups, whose meaning DATE_ORDERS gives where the form settles it.
DATES = {
    "year first": rf"(\d{{4}})[-/.年]{_TO_12}[-/.月]{_TO_31}日?",
    "year last": rf"{_TO_12}[-/.]{_TO_12}[-/.](\d{{4}})",
    "day first": rf"{_TO_31}[-/.]{_TO_12}[-/.](\d{{4}})",
    "month first": rf"{_TO_12}[-/.]{_TO_31}[-/.](\d{{4}})",
    "day, month name": rf"{_TO_31}[-/. ]*{_MONTH_NAME}[-/., ]*(\d{{4}}|\d\d)",
    "month name, day": rf"{_MONTH_NAME}[-. ]+{_TO_31}[-, ]+(\d{{4}})",
    "short year": rf"(\d\d?)[-/.]{_TO_31}[-/.](\d\d)",
}
DATE_ORDERS = {
    "year first": "ymd",
    "day first": "dmy",
    "month first": "mdy",
    "day, month name": "dmy",
    "month name, day": "mdy",
}

NUMBERS = {name: f"{_SIGN}(?:{pattern})" for name, pattern in _NUMBERS.items()}
# Numbers with a currency, a unit or an accountant's minus.
AMOUNTS = {
    f"{name} amount": rf"\(?{_SIGN}(?:{_CURRENCY} ?)?{_SIGN}(?:{pattern})-?{_UNIT}?\)?"
    for name, pattern in _NUMBERS.items()
    if name != "float"
}

# A cell has the first form that fits it.
FORMS = {
    **NUMBERS,
    "boolean": "true|false",
    **DATES,
    **{f"{name} timed": pattern + _CLOCK for name, pattern in DATES.items()},
    **{f"{name} zoned": pattern + TIME for name, pattern in DATES.items()},
    **AMOUNTS,
    "digits": r"[\d０-９][\d０-９.,:/．， -]*",
    "in apostrophes": "'.*'",
    "word": "(?s).*",
}


def anchored(pattern: str) -> str:
    return f"(?i)^(?:{pattern})$"
