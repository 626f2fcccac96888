"""Patterns that detect numbers, dates and missing markers in strings, without converting them."""

import re

_SIGN = r"[-+\u2212]?"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[£¥€₩₪₱₴₹₺₽฿]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
_DIGITS = r"""(?:
    (?:\d[\d,]*(?:\.\d*)? | \.\d+)(?:[eE][-+]?\d+)?
  | \d{1,3}(?:[\s'\u2019]\d{3})+(?:[.,]\d+)?
  | (?!\d{1,3}(?:\.\d{3}){3}$)\d{1,3}(?:\.\d{3})+(?:,\d+)?  # but not an IP address
)"""
_AMOUNT = rf"{_SIGN}(?:{_CURRENCY}\s*{_SIGN})?{_DIGITS}(?:\s?(?:%|{_CURRENCY}))?"
NUMBER = re.compile(rf"{_AMOUNT} | (?:{_CURRENCY}\s*)?\({_AMOUNT}\)", re.VERBOSE)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
DATE = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?(?:
        \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}} | \d\d?/\d\d?/\d\d
      | \d\d[-.][0-3]\d[-.]\d\d | (?:19|20)\d\d[-/][01]\d | \d\d?/(?:19|20)\d\d | \d{{8}}(?=T)
      | (?:{_DAY}[-/\s]?)?{_MONTH}[-/,\s]*\d{{2,4}} | {_MONTH}\s+{_DAY}(?:,?\s\d{{4}})?
    )(?:(?:T|:|,?\s+)\d.*)?
    | \d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?""",
    re.VERBOSE | re.IGNORECASE,
)

# Lower case. The first set applies to any column, the second only to numeric columns.
MISSING_MARKERS = frozenset(["", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"])
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {
    *("-", "--", "\u2013", "\u2014", ".", "..", "*", "none", "nil", "missing", "unknown"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
