"""Behaviours of the service that nobody has confirmed. Results must not depend on them."""

from dataclasses import dataclass, field, fields


def _one_of(*settings):
    """The first setting is the likeliest, and the default."""
    return field(default=settings[0], metadata={"settings": settings})


@dataclass(frozen=True)
class Switches:
    """One reading of each uncertain behaviour."""

    default_max_raw: int = _one_of(64, 4)
    # Reducer.count where every input is masked.
    count_of_nothing: str = _one_of("masked", "zero")
    # The rule of Reducer.percentile up to maxRaw, by NumPy's name. The documents say only that
    # 0, 50 and 100 give the minimum, median and maximum, which holds for each of these.
    percentile_rule: str = _one_of("averaged_inverted_cdf", "linear", "hazen")
    # Which of equal images qualityMosaic, and Reducer.min or max of several inputs, take.
    tie_winner: str = _one_of("first", "last")
    # A band that is masked in qualityMosaic's best image.
    quality_masked_band: str = _one_of("next_best", "masked")
    integer_divide: str = _one_of("float", "truncate")
    negative_sqrt: str = _one_of("masked", "nan")
    # "nan" gives -inf at zero.
    nonpositive_log: str = _one_of("masked", "nan")
    resampled_integers: str = _one_of("float", "truncate")

    tree_comparison: str = _one_of("double", "float32")
    tree_exponents: str = _one_of("accepted", "rejected")
    root_only_trees: str = _one_of("accepted", "rejected")
    # Imported trees without setOutputMode; "infer" regresses if any leaf is fractional.
    unset_output_mode: str = _one_of("vote", "infer")
    classify_precision: str = _one_of("float32", "double")
    # "zero" predicts as if the masked band held 0.
    classify_masked_input: str = _one_of("masked", "zero")
    # How smileRandomForest draws a bagFraction below 1.
    smile_bagging: str = _one_of("without_replacement", "with_replacement")

    # corr and imcorr1 in a direction whose pixels are all equal.
    glcm_flat_correlation: str = _one_of("zero", "one", "nan", "masked")
    glcm_masked_centre: str = _one_of("masked", "computed")
    # A direction without one valid pair: left out of the average, averaged in as 0, or fatal.
    glcm_empty_direction: str = _one_of("skipped", "zero", "masked")

    # Masked pixels in a GeoTIFF without noData; "lowest" is -inf, or an integer type's minimum.
    geotiff_fill: str = _one_of("lowest", "zero", "nan")
    # Exported pixels outside the image's footprint: as other masked pixels, or 0 despite noData.
    export_padding: str = _one_of("fill", "zero")
    # Between a file's prefix and its offsets. The guide has a dash; files in buckets have none.
    export_separator: str = _one_of("", "-")
    # Whether an export that fits one file has offsets in its name all the same.
    export_lone_offsets: bool = _one_of(False, True)
    region_stray_column: bool = _one_of(False, True)
    duplicate_request: str = _one_of("raise", "return")
    # Whether a start that meets a full queue or another error uses up its request id.
    refused_start_uses_id: bool = _one_of(False, True)
    # An export to a name that Drive already has: a second file, "name (1).tif" on disk, or one.
    drive_same_name: str = _one_of("both", "replaced")

    # When an export to a missing folder, or onto an asset, is refused.
    asset_refusal: str = _one_of("task", "start")
    # Listing a project whose asset root has not been created.
    asset_root_listing: str = _one_of("error", "empty")
    # Whether a folder's listing has its assets' properties and bands, as a collection's has.
    folder_listing: str = _one_of("basic", "full")
    # Whether a collection's updateTime and version move when its images change.
    collection_version: str = _one_of("fixed", "follows")
    # What counts against the limit on requests in flight. "all" includes start-up and polling.
    throttled_requests: str = _one_of("computing", "all")
    # What level 2 of GAUL holds in China. `add_gaul` reads it.
    gaul_level2: str = _one_of("prefectures", "counties")
    # An element without the property, under Filter.lte and gte, which are negated comparisons.
    negated_missing: str = _one_of("passes", "fails")

    def __post_init__(self):
        for switch in fields(self):
            value, settings = getattr(self, switch.name), switch.metadata["settings"]
            if value not in settings:
                raise ValueError(f"{switch.name} must be one of {settings}, not {value!r}")


class WatchedSwitches:
    """Takes the place of `Switches`, and notes the names of those that the stand-in consults."""

    def __init__(self, switches: Switches):
        self._switches, self.consulted = switches, set()

    def __getattr__(self, name: str):
        self.consulted.add(name)
        return getattr(self._switches, name)


def switch_variants(*prefixes: str) -> dict[str, Switches]:
    """One `Switches` for each non-default setting, keyed by "name=setting".

    With `prefixes`, only the switches whose names start with one of them.
    """
    return {
        f"{switch.name}={setting}": Switches(**{switch.name: setting})
        for switch in fields(Switches)
        if not prefixes or switch.name.startswith(prefixes)
        for setting in switch.metadata["settings"][1:]
    }
