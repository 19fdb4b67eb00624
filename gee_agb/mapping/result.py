"""What a raster job will take, and what came of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gee_agb.engines.earthengine.cost import Cost
from gee_agb.engines.local.downloads import to_download
from gee_agb.errors import OutputError
from gee_agb.features import dates
from gee_agb.features.stack import Stack
from gee_agb.mapping.manifest import FILE_TAG, Manifest
from gee_agb.progress import in_bytes
from gee_agb.text import counted

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True)
class Plan:
    region: str | None
    area_ha: float
    crs: str
    pixel_m: float
    width: int
    height: int
    pixels: int
    bytes: int  # of the region's pixels in the result, before compression
    scenes: int | None  # None until Earth Engine has been asked
    imagery: str
    tiles: int = 0
    blocks: int = 0
    download_bytes: int = 0
    cost: Cost | None = None  # on Earth Engine

    @classmethod
    def of(cls, stack: Stack, bands: int, **work: Any) -> "Plan":
        outline, grid = stack.region_mask(), stack.grid
        series = list(stack.series.values())
        known = all(one.scenes is not None for one in series)
        return cls(
            region=stack.region.name if stack.region else None,
            area_ha=outline.area_ha(),
            crs=grid.crs,
            pixel_m=round(grid.nominal_size_m()[1], 1),
            width=grid.width,
            height=grid.height,
            pixels=grid.window.size,
            bytes=round(4 * bands * outline.in_pixels.area),
            scenes=len({scene.id for one in series for scene in one.scenes or ()})
            if known
            else None,
            imagery="; ".join(f"{one.sensor}, {dates.describe(one.periods)}" for one in series),
            **work,
        )

    def __str__(self) -> str:
        crs = self.crs if len(self.crs) < 20 else "its own CRS"
        lines = [
            f"Area:    {self.region + ', ' if self.region else ''}{self.area_ha / 100:,.1f} km²",
            f"Grid:    {self.width:,} x {self.height:,} pixels of {self.pixel_m:g} m in {crs}; "
            f"{in_bytes(self.bytes)} before compression",
        ]
        if self.imagery:
            count = "scenes not yet listed" if self.scenes is None else f"{self.scenes:,} scenes"
            lines.append(f"Imagery: {self.imagery}; {count}")
        if self.blocks:
            lines.append(f"Work:    {counted(self.blocks, 'export task')}")
        elif self.download_bytes and not self.cost:
            lines.append(
                f"Work:    {counted(self.tiles, 'tile')}, {to_download(self.download_bytes)}"
            )
        elif self.download_bytes:
            size = in_bytes(self.download_bytes)
            lines.append(f"Work:    {counted(self.tiles, 'request')}, {size} to download")
        return "\n".join([*lines, str(self.cost)] if self.cost else lines)


@dataclass(frozen=True, repr=False)
class RasterResult:
    """A composite, a raster of features or a map. It serves wherever its file's path would."""

    plan: Plan
    manifest: Manifest
    path: Path | None = None
    picture: Path | None = None
    url: str | None = None  # of the raster, or of an export's folder
    export: str | None = None  # the id that `tasks` and `fetch` take
    tasks: dict[str, int] = field(default_factory=dict)  # how many are in each state
    requests: list[dict[str, Any]] | None = None  # those of a dry run

    @property
    def eecu_hours(self) -> float | None:
        """The whole job's cost on Earth Engine: rough, until some of it has been exported."""
        return self.plan.cost.hours if self.plan.cost else None

    def __fspath__(self) -> str:
        if self.path is None:
            raise OutputError(
                f"This {self.manifest.kind} is not on this machine. Make it with out=, "
                "or `fetch` its export."
            )
        return str(self.path)

    def to_xarray(self, chunks: int | None = None) -> "xarray.Dataset":
        """A Dataset with a variable for each band, and NaN where there is no data.

        With `chunks`, or above 1 GB, Dask reads it in squares of that many pixels when needed.
        """
        from gee_agb.mapping.arrays import to_xarray

        facts, file = self.manifest.map, str(Path(self).resolve())
        return to_xarray(self, chunks, facts.tags() | {FILE_TAG: file} if facts else {})

    def __repr__(self) -> str:
        places = [f"At:      {place}" for place in (self.path, self.url) if place]
        if not places and self.plan.cost and self.requests is None:
            places = [f"The {self.manifest.kind} was not made. That is what it would cost to make."]
        return "\n".join([str(self.plan), *places])

    def _repr_png_(self) -> bytes | None:
        return self.picture.read_bytes() if self.picture and self.picture.exists() else None
