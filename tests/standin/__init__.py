"""A stand-in for Earth Engine that evaluates the graphs the real `ee` client sends it.

It imports nothing from the package under test, so agreement between the two means something.
`StandIn` lists the controls, `Switches` what is uncertain, and `ALGORITHMS` what it computes.
"""

from .algorithms import ALGORITHMS
from .faults import FAULT_KINDS, TRANSIENT_KINDS
from .server import Request, StandIn
from .stored import Band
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
