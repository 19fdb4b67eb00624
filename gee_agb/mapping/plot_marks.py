"""What a map keeps of the plots that trained it, so that they cannot later pass as independent.

Maps are published and plots are often confidential. So a plot's mark is a hash of its place and
value that is too short to give either away: one in 256 of all other plots has some mark too.
"""

import base64
import zlib

import numpy as np

from gee_agb.models.arrays import Floats
from gee_agb.models.model import Model

SPARSENESS = 256
MOST_MARKS = 5000
BY_CHANCE = 1e-6


def marks_of(model: Model) -> str:
    plots = model.plots
    rows = np.flatnonzero(plots["is_plot"] & np.isfinite(plots["lon"]))[:MOST_MARKS]
    marks = _hashes(plots["lon"][rows], plots["lat"][rows], plots["y"][rows], len(rows))
    return base64.b64encode(np.sort(marks).tobytes()).decode()


def count_marked(marks: str, lon: Floats, lat: Floats, values: Floats) -> int:
    """About how many of these plots trained the map. It is 0 unless chance is ruled out."""
    from scipy.special import bdtrc

    known = np.frombuffer(base64.b64decode(marks), "<u4")
    found = int(np.isin(_hashes(lon, lat, values, len(known)), known).sum()) if len(known) else 0
    return found if found and bdtrc(found - 1, len(lon), 1 / SPARSENESS) < BY_CHANCE else 0


def _hashes(lon: Floats, lat: Floats, values: Floats, count: int) -> np.ndarray:
    texts = map("{:.4f},{:.4f},{:.1f}".format, lon, lat, values)
    return np.array([zlib.crc32(text.encode()) % (SPARSENESS * count) for text in texts], "<u4")
