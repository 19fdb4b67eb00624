"""The usable rows of a table, as arrays."""

from dataclasses import dataclass, field, replace

import numpy as np

from gee_agb.models.fitted import Column
from gee_agb.models.rows import Rows
from gee_agb.models.stored import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Sample:
    features: dict[str, np.ndarray]  # float32: the candidates, and the strata feature
    candidates: tuple[str, ...]
    y: Floats
    place: Floats  # NaN where a plot has no location
    unit: Indices
    is_plot: Flags
    classes: frozenset[str] = frozenset()
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # code 1 is the first
    forest_types: tuple[str, ...] = ()  # likewise, for the feature that `sample` classified

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Indices) -> "Sample":
        arrays = {name: getattr(self, name)[index] for name in ("y", "place", "unit", "is_plot")}
        features = {name: values[index] for name, values in self.features.items()}
        return replace(self, features=features, **arrays)

    def class_name(self, feature: str, code: float) -> str:
        labels = self.labels.get(feature, self.forest_types if feature == "forest_type" else ())
        return labels[int(code) - 1] if 1 <= code <= len(labels) else f"{code:.10g}"

    def columns(self) -> list[Column]:
        """One for each quantity and each class, less those that are the same in every row."""
        columns = []
        for name in self.candidates:
            if name not in self.classes:
                columns.append(Column(name=name, feature=name))
                continue
            for code in np.unique(self.features[name]).tolist():
                label = f"{name}={self.class_name(name, code)}"
                columns.append(Column(name=label, feature=name, code=code))
        values = [column.of(self.features) for column in columns]
        pairs = zip(columns, values, strict=True)
        return [column for column, one in pairs if (one != one[0]).any()] or columns[:1]

    def rows(self, columns: list[Column], y: Floats, seed: int) -> Rows:
        x = np.column_stack([column.of(self.features) for column in columns]).astype(np.float64)
        names = tuple(column.name for column in columns)
        return Rows(x, y, names, self.place, self.unit, self.is_plot, seed)
