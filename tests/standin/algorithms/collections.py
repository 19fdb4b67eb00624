"""Loading and rearranging collections."""

from dataclasses import replace

from ..context import current
from ..errors import ArgumentError
from ..model import INDEX, Collection, Element, Image, constant, pointwise
from ..registry import algorithm
from .bands import chosen
from .elements import geometry_of, get_property
from .values import sort_key


def _indexed(element: Element, index: str) -> Element:
    return replace(element, properties=element.properties | {INDEX: index})


def images_of(collection: Collection) -> list[Image]:
    if not all(isinstance(element, Image) for element in collection.elements):
        raise ArgumentError("Expected a collection of images.")
    return collection.elements


@algorithm("ImageCollection.load")
def load_images(asset_id):
    catalog = current().catalog
    asset = catalog.load(asset_id, "IMAGE_COLLECTION", "ImageCollection")
    images = [child.image(name) for name, child in catalog.children(asset_id).items()]
    return Collection(images, properties=asset.loaded_properties(asset_id))


@algorithm("Collection.loadTable")
def load_table(asset_id):
    asset = current().catalog.load(asset_id, "TABLE", "Collection")
    return Collection(asset.content, properties=asset.loaded_properties(asset_id))


@algorithm("Collection", "ImageCollection.fromImages")
def from_list(elements):
    return Collection([_indexed(each, each.index or str(i)) for i, each in enumerate(elements)])


@algorithm("Collection.filter")
def filter_collection(collection, passes):
    if not callable(passes):
        raise ArgumentError("Invalid filter.")
    return replace(collection, elements=list(filter(passes, collection.elements)))


@algorithm("Collection.map")
def map_collection(collection, function, drop_nulls):
    mapped = []
    for element in collection.elements:
        result = function(element)
        if result is None and drop_nulls:
            continue
        if not isinstance(result, Element):
            raise ArgumentError("A mapped algorithm must return a Feature or Image.")
        # Whatever the function returns, an element keeps its id.
        mapped.append(_indexed(result, element.index))
    return replace(collection, elements=mapped)


@algorithm("Collection.first")
def first(collection):
    return collection.elements[0] if collection.elements else None


@algorithm("Collection.size")
def size(collection):
    return len(collection.elements)


@algorithm("Collection.geometry")
def collection_geometry(collection, _max_error):
    return geometry_of(collection)


def _prefixed(prefix: str, collection: Collection) -> list[Element]:
    return [_indexed(each, f"{prefix}_{each.index}") for each in collection.elements]


@algorithm("Collection.merge", "ImageCollection.merge")
def merge(one, other):
    return Collection(_prefixed("1", one) + _prefixed("2", other))


@algorithm("Collection.flatten")
def flatten(collection):
    if not all(isinstance(inner, Collection) for inner in collection.elements):
        raise ArgumentError("Expected a collection of collections.")
    return Collection([x for inner in collection.elements for x in _prefixed(inner.index, inner)])


@algorithm("Collection.limit")
def limit(collection, count, key, ascending):
    elements = collection.elements
    if key is not None:
        elements = sorted(
            elements, key=lambda each: sort_key(each.properties.get(key)), reverse=not ascending
        )
    return replace(collection, elements=elements[:count])


@algorithm("Collection.toList")
def to_list(collection, count, offset):
    if count <= 0:
        raise ArgumentError(f"The value of 'count' must be positive. Got: {count}.")
    return collection.elements[offset : offset + count]


@algorithm("AggregateFeatureCollection.array")
def aggregate_array(collection, name):
    # Elements without the property are skipped, so two such lists need not line up.
    values = (get_property(element, name) for element in collection.elements)
    return [value for value in values if value is not None]


def _as_list(names) -> list[str]:
    return [names] if isinstance(names, str) else names or []


@algorithm("Image.linkCollection")
def link_collection(image, collection, band_names, property_names, key):
    candidates, wanted = images_of(collection), image.properties.get(key)
    matches = [x for x in candidates if wanted is not None and x.properties.get(key) == wanted]
    example = (matches or candidates or [Image({})])[0]
    known, bands = example.bands, {}
    for pattern in _as_list(band_names):
        for name in chosen(example, [pattern]) if candidates else [pattern]:
            if name not in known:
                bands[name] = constant(0, valid=False)
            elif matches:
                bands[name] = known[name]
            else:
                bands[name] = pointwise(lambda x: x, known[name].kind, constant(0, valid=False))
    found = matches[0].properties if matches else {}
    linked = {name: found.get(name) for name in _as_list(property_names)}
    return replace(image, bands=image.bands | bands).with_properties(linked)
