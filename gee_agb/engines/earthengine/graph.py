"""Write layers as Earth Engine graphs. Nothing here reaches the service.

Unpinned, the service would count a window in the pixels of whatever grid it is asked for.

The tests hold the graphs to this list, and `doctor --live` holds the service to it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import ee

from gee_agb.engines.earthengine.statistics import EARLINESS, MAX_RAW, medoids, spreads
from gee_agb.features import layers as p
from gee_agb.features.layers import GLCM_MEASURES
from gee_agb.features.optical import products_in
from gee_agb.features.sensors import (
    CLOUD_SCORE_ASSET,
    CLOUD_SCORE_BAND,
    PRODUCTS,
    SENSORS,
    is_built_in,
)
from gee_agb.features.stack import AssetBand, Period, Scene, Stack
from gee_agb.geo.bands import NODATA, Resampling
from gee_agb.geo.grid import WGS84, Bounds, Grid, Window, transform_bounds
from gee_agb.kernels.trees import TreeEnsemble

_GLCM_BANDS = ("savg", "var", "idm", "contrast", "diss", "ent", "asm", "corr")
_DIRECTIONS = ((-1, -1), (0, -1), (1, -1), (-1, 0))

COMBINED_BANDS = 16  # counting along with the medians doubles an image's bands
_PLAIN = ("median", "count")
TERMS_AT_ONCE = 64  # each is a band of one image, whose size the service limits

# The `ee.Image` method for each operation whose name is not NumPy's.
_METHODS = {
    "power": "pow",
    "minimum": "min",
    "maximum": "max",
    "absolute": "abs",
    "arctan": "atan",
    "less": "lt",
    "less_equal": "lte",
    "greater": "gt",
    "greater_equal": "gte",
    "equal": "eq",
    "not_equal": "neq",
    "logical_and": "And",
    "logical_or": "Or",
}

Classifiers = Mapping[TreeEnsemble, ee.Classifier]

ALGORITHMS = frozenset(
    """
    AggregateFeatureCollection.array Classifier.decisionTreeEnsemble Classifier.setOutputMode
    Classifier.smileRandomForest Classifier.train Collection Collection.filter Collection.first
    Collection.flatten Collection.limit Collection.loadTable Collection.map Collection.size
    DateRange Dictionary.fromLists Dictionary.get Element.get ErrorMargin Feature Feature.geometry
    Feature.select FeatureCollection.classify Filter.dateRangeContains Filter.equals
    Filter.greaterThan Filter.intersects Filter.listContains Filter.not Filter.notNull Filter.or
    Geometry.bounds Geometry.simplify GeometryConstructors.MultiPolygon GeometryConstructors.Point
    GeometryConstructors.Rectangle Image.abs Image.add Image.addBands Image.and Image.arrayGet
    Image.arrayLength Image.arrayProject Image.arraySort Image.atan Image.atan2 Image.bandNames
    Image.bitwiseAnd Image.classify Image.clip Image.clipToBoundsAndScale Image.constant Image.cos
    Image.divide Image.eq Image.exp Image.floor Image.geometry Image.glcmTexture Image.gt Image.gte
    Image.interpolate Image.linkCollection Image.load Image.log Image.log10 Image.lt Image.lte
    Image.mask Image.max Image.min Image.multiply Image.neighborhoodToBands Image.neq Image.or
    Image.parseExpression Image.pixelCoordinates Image.pow Image.projection Image.reduce
    Image.reduceNeighborhood Image.rename Image.reproject Image.resample Image.sample
    Image.sampleRegions Image.select Image.setDefaultProjection Image.sin Image.sqrt Image.subtract
    Image.tanh Image.toDouble Image.toFloat Image.toInt32 Image.unmask Image.updateMask
    Image.visualize Image.where ImageCollection.fromImages ImageCollection.load
    ImageCollection.merge ImageCollection.mosaic ImageCollection.qualityMosaic
    ImageCollection.reduce ImageCollection.toArray Kernel.fixed Kernel.square List.distinct
    List.flatten List.get List.join List.map List.slice Projection Reducer.combine Reducer.count
    Reducer.mean Reducer.median Reducer.min Reducer.stdDev Reducer.sum Reducer.unweighted String
    String.replace String.split
    """.split()  # noqa: SIM905
)


def focal_mean(image: ee.Image, window: int, grid: ee.Projection) -> ee.Image:
    kernel = ee.Kernel.square(window // 2, "pixels", False)
    return image.toDouble().reduceNeighborhood(ee.Reducer.mean(), kernel).reproject(grid)


def gradient(image: ee.Image, position: ee.Image, axis: str, grid: ee.Projection) -> ee.Image:
    """Dividing by the same difference of position makes the kernel's orientation irrelevant."""
    kernel = _kernel((-1, 0), (1, 0)) if axis == "x" else _kernel((0, -1), (0, 1))

    def difference(of: ee.Image) -> ee.Image:
        neighbours = of.toDouble().neighborhoodToBands(kernel)
        return neighbours.select([1]).subtract(neighbours.select([0]))

    slope = difference(image).divide(difference(position))
    return slope.updateMask(image.mask().gt(0)).reproject(grid)


def textures(grey: ee.Image, window: int, grid: ee.Projection) -> ee.Image:
    """All eight measures, by our names.

    The service does not document what a flat direction or one with no pairs gives. So each
    direction is asked for by itself and those cases are settled here, before the average.
    """
    levels = grey.toInt32().rename(["g"])
    total = None
    for offset in _DIRECTIONS:
        measures = levels.glcmTexture(window // 2, _kernel(offset))
        asm = measures.select(["g_asm"])
        correlation = measures.select(["g_corr"]).unmask(1, False).where(asm.gt(0.999), 1)
        direction = measures.select([f"g_{band}" for band in _GLCM_BANDS[:-1]])
        direction = direction.addBands(correlation).updateMask(asm.gt(0))
        total = direction if total is None else total.add(direction)
    assert total is not None
    # The mean grey level is half of the "sum average".
    average = total.multiply(ee.Image.constant([1 / 8] + [1 / 4] * 7))
    return average.updateMask(levels.mask().gt(0)).rename(list(GLCM_MEASURES)).reproject(grid)


def _kernel(*offsets: tuple[int, int]) -> ee.Kernel:
    """Always 3 x 3: its default focus of -1 is the centre, be that a flag or an offset."""
    weights = [[int((x, y) in offsets) for x in (-1, 0, 1)] for y in (-1, 0, 1)]
    return ee.Kernel.fixed(3, 3, weights)


def projection(grid: Grid) -> ee.Projection:
    return ee.Projection(grid.crs, list(grid.transform))


def in_periods(periods: tuple[Period, ...]) -> ee.Filter:
    # The service leaves out the end of a range.
    ranges = [ee.Filter.date(str(first), str(last + timedelta(days=1))) for first, last in periods]
    return ranges[0] if len(ranges) == 1 else ee.Filter.Or(*ranges)


def rectangle(bounds: Bounds, crs: str) -> ee.Geometry:
    return ee.Geometry.Rectangle(list(transform_bounds(bounds, crs, WGS84)), WGS84, False)


def candidates(
    product: str, periods: tuple[Period, ...], area: ee.Geometry, max_cloud: float | None = None
) -> ee.ImageCollection:
    """A product's scenes of these dates that touch an area."""
    about = PRODUCTS[product]
    scenes = ee.ImageCollection(about.asset).filter(in_periods(periods)).filterBounds(area)
    for name, value in about.has.items():
        scenes = scenes.filter(ee.Filter.eq(name, value))
    for name, item in about.lists:
        scenes = scenes.filter(ee.Filter.listContains(name, item))
    if max_cloud is not None and (cover := SENSORS[product].cloud_cover):
        # Put this way round, a scene that does not say how cloudy it is stays.
        scenes = scenes.filter(ee.Filter.gt(cover, max_cloud).Not())
    return scenes


def members(source: AssetBand) -> ee.ImageCollection:
    images = ee.ImageCollection(source.asset)
    return images.filter(in_periods((source.period,))) if source.period else images


def whole_image(source: AssetBand) -> ee.Image:
    return ee.Image(
        ee.deserializer.fromJSON(source.expression) if source.expression else source.asset
    )


def blank(bands: list[str]) -> ee.Image:
    """A masked image to put in a collection, since an empty one reduces to no bands at all."""
    return ee.Image.constant([0] * len(bands)).rename(bands).updateMask(0)


def raster(source: AssetBand, resampling: Resampling, area: ee.Geometry) -> ee.Image:
    """For "mean" the service reads its pyramid, which holds means of continuous bands."""

    def band(image: ee.Image) -> ee.Image:
        values = image.select([source.band or 0]).toDouble()
        if resampling == "bilinear" and source.has_grid:
            # Each tile is smoothed before the mosaic, which has no pixels of its own to smooth.
            return values.resample("bilinear")
        if resampling == "nearest" and source.has_grid and not is_built_in(source.asset):
            # The pyramid of a user's asset holds means, even of classes. This reads below it.
            return values.reproject(values.projection())
        return values

    if source.collection:
        # Unfiltered, the function would be mapped over the whole world's tiles.
        tiles = members(source).filterBounds(area).map(lambda tile: band(tile).rename(["tile"]))
        image = ee.ImageCollection([blank(["tile"]).toDouble()]).merge(tiles).mosaic()
    else:
        image = band(whole_image(source))
    return image if source.scale == 1 else image.multiply(source.scale)


@dataclass(frozen=True, eq=False)
class Classified(p.Layer):
    """A server-side classifier's output. It finds its features by the names of `input_names`."""

    classifier: ee.Classifier
    features: tuple[p.Layer, ...]


def input_names(count: int) -> list[str]:
    """Short, since tree text repeats them at every split, and valid whatever the features' are."""
    return [f"{chr(ord('a') + n % 26)}{n // 26 or ''}" for n in range(count)]


def join_bands(images: Sequence[ee.Image]) -> ee.Image:
    """Like `ee.Image.cat`, whose chain of calls overflows the client's stack at some hundreds."""
    if len(images) == 1:
        return images[0]
    half = len(images) // 2
    return join_bands(images[:half]).addBands(join_bands(images[half:]))


def counts_with_medians(statistics: Sequence[p.OverScenes]) -> bool:
    """Whether a series has counts, and all of them of layers whose medians are taken too."""
    counted, middled = (
        {one.layer for one in statistics if one.statistic == kind} for kind in ("count", "median")
    )
    return bool(counted) and counted <= middled and len(middled) <= COMBINED_BANDS


def lower(
    stack: Stack,
    layers: Mapping[str, p.Layer],
    window: Window,
    classifiers: Classifiers | None = None,
) -> ee.Image:
    """A float32 image with these bands. It holds only the scenes that `window` needs."""
    graph = _Graph(stack, list(layers.values()), window, classifiers or {})
    return join_bands(
        [graph.image(layer).rename([name]) for name, layer in layers.items()]
    ).toFloat()


def with_nodata(image: ee.Image) -> ee.Image:
    """The service sends masked pixels as 0 and drops masked points, so none may be left."""
    return image.unmask(NODATA, False).toFloat()


class _Graph:
    def __init__(
        self,
        stack: Stack,
        layers: list[p.Layer],
        window: Window,
        classifiers: Classifiers,
    ) -> None:
        self._stack, self._classifiers = stack, classifiers
        self._grid = projection(stack.grid)
        self._bounds = stack.grid.bounds(window.padded(p.halo(layers) + 1))
        self._area = rectangle(self._bounds, stack.grid.crs)
        self._statistics = [step for step in p.walk(layers) if isinstance(step, p.OverScenes)]
        self._varying = p.varying_by_scene(layers)
        self._images: dict[p.Layer, ee.Image] = {}
        self._textures: dict[tuple[p.Layer, int], ee.Image] = {}
        self._mosaics: dict[AssetBand, ee.Image] = {}
        self._tiled: dict[AssetBand, dict[p.Layer, str]] = defaultdict(dict)
        for step in p.walk(layers):
            if not (isinstance(step, p.Raster) and step.resampling == "mean"):
                continue
            band = stack.rasters[step.name]
            if isinstance(band, AssetBand) and band.collection and band.band and band.scale == 1:
                self._tiled[_without_band(band)][step] = band.band

    def image(self, layer: p.Layer) -> ee.Image:
        if isinstance(layer, p.OverScenes) and layer not in self._images:
            is_plain = layer.statistic in _PLAIN
            (self._reduce if is_plain else self._spreads_or_medoids)(layer.series, layer.statistic)
        if layer not in self._images:
            self._images[layer] = self._step(layer, self.image)
        return self._images[layer]

    def _step(self, layer: p.Layer, image: Callable[[p.Layer], ee.Image]) -> ee.Image:
        match layer:
            case p.Constant():
                return ee.Image.constant(layer.value)
            case p.Raster():
                source = self._stack.rasters[layer.name]
                assert isinstance(source, AssetBand)
                if len(bands := self._tiled[_without_band(source)]) > 1 and layer in bands:
                    return self._shared_mosaic(source, sorted({*bands.values()})).select(
                        [source.band]
                    )
                return raster(source, layer.resampling, self._area)
            case p.Stored():
                assert self._stack.stored is not None
                blocks = ee.ImageCollection(self._stack.stored.asset).mosaic()
                return blocks.select([self._stack.stored.bands[layer.name]]).toDouble()
            case p.Position():
                return self._position(layer.axis)
            case p.Operation():
                return _operate(layer, [image(operand) for operand in layer.operands])
            case p.Masked():
                return image(layer.layer).updateMask(image(layer.keep).neq(0))
            case p.Filled():
                return image(layer.layer).toDouble().unmask(image(layer.fallback), False)
            case p.Passes():
                return image(layer.test)
            case p.FocalMean():
                return focal_mean(image(layer.layer), layer.window, self._grid)
            case p.Gradient():
                position = self._position(layer.axis)
                return gradient(image(layer.layer), position, layer.axis, self._grid)
            case p.Glcm():
                key = layer.grey, layer.window
                if key not in self._textures:
                    self._textures[key] = textures(image(layer.grey), layer.window, self._grid)
                return self._textures[key].select([layer.measure]).toDouble()
            case p.Curve():
                values = image(layer.layer).toDouble()
                return values.interpolate(list(layer.x), list(layer.y), "clamp")
            case p.Trees():
                mean = _classify(
                    self._classifiers[layer.ensemble], [image(f) for f in layer.features]
                )
                return mean.multiply(len(layer.ensemble.roots)).add(layer.ensemble.intercept)
            case p.Terms():
                return _sum_of_terms(layer, [image(f) for f in layer.features])
            case Classified():
                return _classify(layer.classifier, [image(f) for f in layer.features])
        raise TypeError(f"{type(layer).__name__} cannot be used outside a series of scenes.")

    def _shared_mosaic(self, source: AssetBand, bands: list[str]) -> ee.Image:
        """One for all the bands of a collection, such as the 64 embeddings."""
        if (key := _without_band(source)) not in self._mosaics:
            tiles = members(source).filterBounds(self._area)
            tiles = tiles.map(lambda tile: tile.select(bands).toDouble())
            self._mosaics[key] = ee.ImageCollection([blank(bands).toDouble()]).merge(tiles).mosaic()
        return self._mosaics[key]

    def _position(self, axis: str) -> ee.Image:
        return ee.Image.pixelCoordinates(self._grid).select([axis]).toDouble().floor().add(0.5)

    def _reduce(self, name: str, statistic: str) -> None:
        """All of a series' medians, or its counts, in one pass over the scenes.

        Where the layers that are counted have medians too, as in a composite, one pass does both.
        """
        wanted = [s for s in self._statistics if s.series == name and s.statistic in _PLAIN]
        if not counts_with_medians(wanted):
            wanted = [s for s in wanted if s.statistic == statistic]
        layers = list(dict.fromkeys(s.layer for s in wanted))
        merged, bands = self._merged(name, layers)
        reducers = {"median": ee.Reducer.median(maxRaw=MAX_RAW), "count": ee.Reducer.count()}
        reducer, *others = (reducers[one] for one in sorted({s.statistic for s in wanted}))
        reduced = merged.reduce(reducer.combine(others[0], None, True) if others else reducer)
        for one in wanted:
            image = reduced.toDouble().select([f"{bands[one.layer]}_{one.statistic}"])
            self._images[one] = image.unmask(0, False) if one.statistic == "count" else image

    def _spreads_or_medoids(self, name: str, statistic: str) -> None:
        kinds = ("medoid",) if (is_medoid := statistic == "medoid") else ("sd", "percentile")
        wanted = [s for s in self._statistics if s.series == name and s.statistic in kinds]
        layers = list(dict.fromkeys(layer for one in wanted for layer in one.inputs()))
        merged, bands = self._merged(name, layers, is_dated=is_medoid)
        self._images |= (medoids if is_medoid else spreads)(merged, bands, wanted)

    def _merged(
        self, name: str, layers: list[p.Layer], is_dated: bool = False
    ) -> tuple[ee.ImageCollection, dict[p.Layer, str]]:
        """These layers in every scene of a series, and the names of their bands."""
        series = self._stack.series[name]
        scenes = series.touching(self._bounds)
        products = products_in(series) if series.scenes is None else {s.product for s in scenes}
        bands = dict(zip(layers, input_names(len(layers)), strict=True))
        empty = blank([*bands.values(), *[EARLINESS] * is_dated])
        merged = ee.ImageCollection([empty.toDouble() if is_dated else empty.toFloat()])
        for product in sorted(products):
            own = [s for s in scenes if s.product == product]
            merged = merged.merge(self._per_scene(name, product, own, layers, is_dated))
        return merged, bands

    def _per_scene(
        self, name: str, product: str, scenes: list[Scene], layers: list[p.Layer], is_dated: bool
    ) -> ee.ImageCollection:
        series = self._stack.series[name]
        max_cloud = self._stack.recipe.max_cloud if series.scenes is None else None
        collection = candidates(product, series.periods, self._area, max_cloud)
        if series.scenes is not None:  # scenes ingested since must not change the result
            collection = collection.filter(ee.Filter.inList("system:index", [s.id for s in scenes]))
        bands = PRODUCTS[product].bands | {CLOUD_SCORE_BAND: CLOUD_SCORE_BAND}
        used = {step.name for step in p.walk(layers) if isinstance(step, p.SceneBand)}
        keys = sorted({step.name for step in p.walk(layers) if isinstance(step, p.SceneValue)})
        if CLOUD_SCORE_BAND in used:
            scores = ee.ImageCollection(CLOUD_SCORE_ASSET)
            collection = collection.linkCollection(scores, [CLOUD_SCORE_BAND])

        def prepare(scene: ee.Image) -> ee.Image:
            images: dict[p.Layer, ee.Image] = {}

            def image(layer: p.Layer) -> ee.Image:
                if layer not in self._varying:
                    return self.image(layer)
                if layer not in images:
                    if isinstance(layer, p.SceneBand):
                        images[layer] = scene.select([bands[layer.name]]).toDouble()
                    elif isinstance(layer, p.SceneValue):
                        images[layer] = _scene_value(scene, layer.name, keys, scenes)
                    else:
                        images[layer] = self._step(layer, image)
                return images[layer]

            named = zip(layers, input_names(len(layers)), strict=True)
            values = join_bands([image(layer).rename([band]) for layer, band in named]).toFloat()
            if not is_dated:
                return values
            time = ee.Image.constant(scene.get("system:time_start")).toDouble()
            return values.addBands(time.multiply(-1).rename([EARLINESS])).toDouble()

        return collection.map(prepare)


def _without_band(source: AssetBand) -> AssetBand:
    return source.model_copy(update={"band": ""})


def _scene_value(scene: ee.Image, name: str, keys: list[str], scenes: list[Scene]) -> ee.Image:
    """Every value is looked up in the same table of `keys`, which a request then holds once."""
    if not scenes:  # a dry run's placeholder
        return ee.Image.constant(0.5)
    table = ee.Dictionary({each.id: [each.values[key] for key in keys] for each in scenes})
    values = ee.List(table.get(scene.get("system:index")))
    return ee.Image.constant(values.get(keys.index(name))).toDouble()


def _operate(layer: p.Operation, operands: list[ee.Image]) -> ee.Image:
    """Undefined results are masked here, since the service gives 0 for some and NaN for others."""
    first, *rest = operands
    match layer.name:
        case "divide":
            quotient = first.toDouble().divide(rest[0])
            divisor = layer.operands[1]
            is_safe = isinstance(divisor, p.Constant) and divisor.value != 0
            return quotient if is_safe else quotient.updateMask(rest[0].neq(0))
        case "sqrt":
            return first.toDouble().updateMask(first.gte(0)).sqrt()
        case "log" | "log10":
            return getattr(first.toDouble().updateMask(first.gt(0)), layer.name)()
        case "power" | "exp":
            result = getattr(first.toDouble(), _METHODS.get(layer.name, layer.name))(*rest)
            return result.updateMask(result.abs().lt(1e38))
        case "arctan2":
            return rest[0].atan2(first)  # the service takes x first
        case "float32":
            return first.toFloat().toDouble()
        case "bitwise_and":
            return first.toInt32().bitwiseAnd(rest[0].toInt32())
    return getattr(first, _METHODS.get(layer.name, layer.name))(*rest)


def _sum_of_terms(layer: p.Terms, features: list[ee.Image]) -> ee.Image:
    """Each term is a band, so that the graph grows only by its weights, and not by its steps."""

    def constant(values: p.Array) -> ee.Image:
        # Twelve digits keep the sum exact in float32, in two thirds of the text.
        return ee.Image.constant([float(f"{value:.12g}") for value in values]).toDouble()

    scaling = zip(features, layer.centre.tolist(), layer.scale.tolist(), strict=True)
    z = [
        one.toFloat().toDouble().subtract(centre).multiply(scale) for one, centre, scale in scaling
    ]
    squares = _add_up([one.multiply(one) for one in z]).multiply(0.5)
    sums = []
    for start in range(0, len(layer.weights), TERMS_AT_ONCE):
        part = slice(start, start + TERMS_AT_ONCE)
        slopes = zip(layer.directions[part].T, z, strict=True)
        t = _add_up([constant(layer.offsets[part]), *(constant(a).multiply(x) for a, x in slopes)])
        match layer.basis:
            case "gaussian":
                terms = t.subtract(squares).exp()
            case "cubic":
                terms = t.multiply(t).multiply(t)
            case "tanh":
                terms = t.tanh()
            case "relu":
                terms = t.max(0)
        # A weighted sum would shrink where a mask is partial, as it is at a scene's edge.
        total = terms.multiply(constant(layer.weights[part])).reduce(ee.Reducer.sum().unweighted())
        sums.append(total.toDouble())
    return _add_up(sums).updateMask(squares.mask().gt(0))


def _add_up(images: Sequence[ee.Image]) -> ee.Image:
    half = len(images) // 2
    return _add_up(images[:half]).add(_add_up(images[half:])) if half else images[0]


def _classify(classifier: ee.Classifier, features: list[ee.Image]) -> ee.Image:
    names = input_names(len(features))
    # In float32 a tree takes the same branch here as it did when it was fitted.
    inputs = join_bands(
        [f.rename([name]) for f, name in zip(features, names, strict=True)]
    ).toFloat()
    complete = inputs.mask().reduce(ee.Reducer.min()).gt(0)
    return inputs.classify(classifier).toDouble().updateMask(complete)
