"""Whole numbers as people type them, in flags and in sweep files."""

import re

_MAGNITUDES = str.maketrans({"k": "e3", "m": "e6", "g": "e9"})


def parse_count(text: str) -> int | None:
    """2000000, 2_000_000, 2,000,000, 2e6, 2M or 150k. None for anything else."""
    digits = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
    try:
        number = float(digits.lower().replace(" ", "").translate(_MAGNITUDES))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None
