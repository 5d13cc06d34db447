"""Numbers as a reader sees them, with no more digits than their errors allow."""

import math

#: Outside these powers of ten, a number gets an exponent.
SMALLEST, LARGEST = -5, 7


def _power(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def _fixed(value: float, decimals: int, sign: str = "") -> str:
    rounded = round(value, decimals)
    # A small number keeps its sign, so that it does not pass for an exact zero.
    return f"{rounded:{sign * bool(value)},.{max(decimals, 0)}f}"


def plain(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if not SMALLEST <= _power(value) < LARGEST:
        mantissa, _, power = f"{value:.{digits - 1}e}".partition("e")
        return f"{float(mantissa):g}e{int(power)}"
    text = _fixed(value, max(digits - 1 - _power(value), 0))
    return text.rstrip("0").rstrip(".") if "." in text else text


def with_error(value: float, error: float, sign: str = "", shown: bool = True) -> str:
    """Spell a value as `4,580 ± 680`, with two digits of its error and the same last place."""
    if not (math.isfinite(value) and 1e-7 * abs(value) < error < math.inf):
        return sign * bool(value > 0) + plain(value, 4)
    error = float(f"{error:.1e}")
    power = _power(max(abs(value), error))
    power *= not SMALLEST < power < LARGEST
    decimals = 1 - _power(error) + power
    text = _fixed(value / 10**power, decimals, sign)
    if shown:
        text = f"{text} ± {_fixed(error / 10**power, decimals)}"
        text = f"({text})" if power else text
    return f"{text}e{power}" if power else text


def percent(share: float) -> str:
    if math.isnan(share):
        return ""
    text = f"{share:,.0%}"
    if text == "0%" and share > 0:
        return "<1%"
    return ">99%" if text == "100%" and share < 1 else text
