"""Filters, as predicates on elements. A missing property fails every comparison."""

import datetime as dt
import operator
from functools import partial

from ..context import current
from ..errors import ArgumentError
from ..geometry import Geometry
from ..registry import algorithm
from .dates import date
from .elements import geometry_of, get_property


def _operand(field, value):
    if field is None:
        return lambda element: value
    if value is not None:
        raise ArgumentError("An operand takes a field or a value, not both.")
    if field in (".all", ".geo"):
        return lambda element: element
    return lambda element: get_property(element, field)


def _comparison(left_field, right_value, right_field, left_value, *, test):
    left, right = _operand(left_field, left_value), _operand(right_field, right_value)

    def passes(element):
        first, second = left(element), right(element)
        if first is None or second is None:
            # None is "unknown", which only a negation can tell from false.
            return first is second if test is operator.eq else None
        return test(first, second)

    return passes


def _less(left, right):
    return isinstance(left, str) == isinstance(right, str) and left < right


def _of_strings(test):
    return lambda left, right: isinstance(left, str) and test(left, right)


for _name, _test in {
    "equals": operator.eq,
    "lessThan": _less,
    "greaterThan": lambda left, right: _less(right, left),
    "listContains": lambda items, item: isinstance(items, list) and item in items,
    "stringContains": _of_strings(operator.contains),
    "stringStartsWith": _of_strings(str.startswith),
    "stringEndsWith": _of_strings(str.endswith),
    "dateRangeContains": lambda span, when: span.start <= date(when).millis < span.end,
}.items():
    algorithm(f"Filter.{_name}")(partial(_comparison, test=_test))


@algorithm("Filter.intersects")
def intersects(left_field, right_value, right_field, left_value, _max_error):
    def test(*operands):
        left, right = (x if isinstance(x, Geometry) else geometry_of(x) for x in operands)
        return left is not None and right is not None and left.intersects(right)

    return _comparison(left_field, right_value, right_field, left_value, test=test)


_CALENDAR_FIELDS = {
    "year": "%Y",
    "month": "%m",
    "hour": "%H",
    "minute": "%M",
    "day_of_year": "%j",
    "day_of_month": "%d",
    "day_of_week": "%u",
}


@algorithm("Filter.calendarRange")
def calendar_range(start, end, field):
    if field not in _CALENDAR_FIELDS:
        raise ArgumentError(f"Unknown calendar field: '{field}'.")
    end = start if end is None else end

    def passes(element):
        millis = element.properties.get("system:time_start")
        if millis is None:
            raise ArgumentError("Can't apply calendarRange filter to objects without a timestamp.")
        when = dt.datetime.fromtimestamp(millis / 1000, dt.UTC)
        value = int(when.strftime(_CALENDAR_FIELDS[field]))
        return start <= value <= end if start <= end else value >= start or value <= end

    return passes


@algorithm("Filter.notNull")
def not_null(names):
    return lambda element: all(element.properties.get(name) is not None for name in names)


@algorithm("Filter.and")
def every(filters):
    return lambda element: all(passes(element) for passes in filters)


@algorithm("Filter.or")
def some(filters):
    return lambda element: any(passes(element) for passes in filters)


@algorithm("Filter.not")
def negate(passes):
    def negated(element):
        result = passes(element)
        return current().switches.negated_missing == "passes" if result is None else not result

    return negated
