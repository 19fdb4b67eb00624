"""A stand-in for Earth Engine that evaluates the graphs the real `ee` client sends it.

It imports nothing from the package under test, so agreement between the two means something.
"""

from .algorithms import ALGORITHMS
from .catalog import Band
from .faults import FAULT_KINDS, TRANSIENT_KINDS
from .server import Request, StandIn
from .switches import Switches, WatchedSwitches, switch_variants

__all__ = [
    "ALGORITHMS",
    "FAULT_KINDS",
    "TRANSIENT_KINDS",
    "Band",
    "Request",
    "StandIn",
    "Switches",
    "WatchedSwitches",
    "switch_variants",
]
