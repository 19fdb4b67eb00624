"""The settings of `train` and `compare`. A family's setting that is left unset is tuned."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.features.settings import MaskSettings
from gee_agb.settings import setting

Member = Literal[
    "rf",
    "lightgbm",
    "xgboost",
    "svr",
    "knn",
    "ann",
    "linear",
    "gwr",
    "cokriging",
    "extratrees",
    "ridge",
    "gam",
    "gp",
]
FamilyName = Literal[Member, "blend"]
Method = Literal[
    "none",
    "correlation",
    "stepwise",
    "redundancy",
    "vsurf",
    "rf-backward",
    "rf-permutation",
    "xgb-frequency",
    "svm-rfe",
]
Variogram = Literal[
    "spherical",
    "exponential",
    "gaussian",
    "rational-quadratic",
    "hole-effect",
    "k-bessel",
    "j-bessel",
]


@dataclass(frozen=True)
class ForestSettings:
    trees: int | None = setting(
        None, "The number of trees. Default: 300, or 150 in a blend.", ge=1, le=10_000
    )
    min_leaf: int | None = setting(None, "The minimum number of plots in a leaf.", ge=1)
    features_per_split: int | None = setting(None, "Features tried at each split.", ge=1)
    rows_per_tree: int = setting(5000, "The maximum number of rows for one tree.", ge=10)


@dataclass(frozen=True)
class BoostingSettings:
    trees: int | None = setting(None, "Boosting rounds.", ge=1, le=20_000)
    depth: int | None = setting(None, "Depth of each tree.", ge=1, le=16)
    learning_rate: float = setting(0.04, "The learning rate.", gt=0, le=2)
    min_leaf: int = setting(8, "The minimum number of plots in a leaf.", ge=1)


@dataclass(frozen=True)
class SvrSettings:
    kernel: Literal["rbf", "linear", "polynomial", "sigmoid", "search"] = setting(
        "rbf", "The kernel, or a search over all four."
    )
    cost: float | None = setting(None, "Penalty on errors.", gt=0, le=1e4)
    gamma: float | None = setting(None, "Kernel coefficient, on standardised features.", gt=0)
    epsilon: float | None = setting(
        None, "Errors smaller than this are ignored. It is in standard deviations.", ge=0
    )
    max_rows: int = setting(
        4000, "From a larger table, only this many random rows are used.", ge=10
    )


@dataclass(frozen=True)
class KnnSettings:
    neighbours: int | None = setting(None, "The number of nearest plots to average.", ge=1)
    power: float = setting(1.0, "Weights are 1 / distance to this power.", ge=0, le=8)


@dataclass(frozen=True)
class AnnSettings:
    neurons: int | None = setting(None, "Size of the hidden layer.", ge=1, le=1000)
    activation: Literal["tanh", "logistic", "relu"] | None = setting(None, "Transfer function.")
    decay: float | None = setting(None, "Penalty on the squared weights.", ge=0)


@dataclass(frozen=True)
class LinearSettings:
    select: tuple[Method, ...] | None = setting(None, "A separate selection for this family.")


@dataclass(frozen=True)
class GwrSettings:
    kernel: Literal["bisquare", "gaussian"] = setting(
        "bisquare", "How a plot's weight decreases with distance."
    )
    adaptive: bool = setting(True, "Count the bandwidth in neighbours rather than metres.")
    bandwidth: float | None = setting(
        None, "The number of neighbours if the bandwidth is adaptive, or else metres.", ge=2
    )
    criterion: Literal["aicc", "aic", "bic", "cv"] = setting("aicc", "Criterion for the bandwidth.")


@dataclass(frozen=True)
class CokrigingSettings:
    variogram: Variogram | None = setting(None, "The variogram model.")
    neighbours: int = setting(32, "Nearest plots used for each pixel.", ge=2, le=1000)


@dataclass(frozen=True)
class BlendSettings:
    members: tuple[Member, ...] = setting((), "Families to blend, in place of the usual ones.")
    groups: bool = setting(True, "Drop the groups of features that do not lower the error.")


@dataclass(frozen=True)
class BoxCoxSettings:
    power: float | None = setting(None, "The power, λ. 0 is the logarithm.", ge=0, le=2)


@dataclass(frozen=True)
class SelectionSettings:
    enter: float = setting(
        0.05, "A variable is significant if its p-value is below this.", gt=0, lt=1
    )
    remove: float = setting(
        0.10, "Stepwise selection drops a variable if its p-value is above this.", gt=0, lt=1
    )
    max_correlation: float = setting(
        0.9, "If two variables have a higher correlation than this, only one is kept.", gt=0, le=1
    )
    max_r2: float = setting(
        0.9, "A variable is redundant if the others predict it with this R2.", gt=0, le=1
    )
    max_vif: float = setting(10.0, "The maximum variance inflation factor (VIF).", gt=1)
    keep: int | None = setting(None, "How many variables the ranking methods keep.", ge=1)
    trees: int = setting(500, "Trees in each forest that ranks variables.", ge=20, le=10_000)


@dataclass(frozen=True)
class TrainSettings(MaskSettings):
    features: tuple[str, ...] = setting(
        (), "Columns to predict from; * matches any text. Default: those that were sampled."
    )
    classes: tuple[str, ...] = setting(
        (), "Columns of class codes. They are also used as predictors."
    )
    model: tuple[FamilyName, ...] = setting(
        (), "The model family. If you give several, the best is chosen. Default: blend."
    )
    select: tuple[Method, ...] = setting((), "Variable selection. Several methods run in turn.")
    transform: Literal["none", "log", "boxcox"] = setting("none", "Transform of the target.")
    smearing: bool = setting(True, "Correct the bias of the back-transform.", flag=False)
    match_distribution: bool = setting(
        False, "Stretch the predictions to match the spread of the plots. This raises the RMSE."
    )
    strata: str | None = setting(
        None, "Fit one model for each class or range of this feature.", metavar="FEATURE"
    )
    strata_breaks: tuple[float, ...] = setting((), "Limits between the ranges of --strata.")
    min_stratum: int = setting(
        30, "A stratum with fewer plots uses the pooled model.", flag=False, ge=10
    )
    server: bool | None = setting(
        None, "Blend only models that run on Earth Engine. Default: yes, for a table sampled there."
    )
    validation: Literal["auto", "kfold", "holdout", "spatial"] = setting(
        "auto", "How plots are held out."
    )
    group: str | None = setting(
        None,
        "The column of the survey's clusters. Rows with the same value are held out together. "
        "Default: tracts that are detected from the distances between plots.",
        metavar="COL",
    )
    mask: tuple[str, ...] = setting(
        (),
        "Your raster or polygons of the forest that you will map. Automatic validation then "
        "chooses folds that suit this forest, and not the whole region.",
        metavar="FILE",
        repeat=True,
        path="file or name",
    )
    survey_folds: bool = setting(
        True,
        "If validation uses spatial blocks or a hold-out, also run random folds. A total's "
        "interval needs them.",
        flag=False,
    )
    folds: int = setting(5, "The number of folds in cross-validation.", ge=2, le=100)
    repeats: int = setting(1, "How many times to repeat the validation.", ge=1, le=100)
    test_share: float = setting(0.3, "Share of plots in a hold-out.", flag=False, gt=0, lt=1)
    score_by: tuple[str, ...] = setting(
        (),
        "Also give scores by these columns. You may add limits, as in elevation=500/1000. Default: "
        "classes, forest_type and elevation.",
    )
    score_breaks: tuple[float, ...] = setting(
        (), "The limits between the ranges of the target that get their own scores.", flag=False
    )
    seed: int = setting(0, "Seed of every random choice.", ge=0, lt=2**31)
    threads: int | None = setting(None, "Threads to use. Default: one for each core.", ge=1)

    rf: ForestSettings = ForestSettings()
    extratrees: ForestSettings = ForestSettings()
    lightgbm: BoostingSettings = BoostingSettings()
    xgboost: BoostingSettings = BoostingSettings()
    svr: SvrSettings = SvrSettings()
    knn: KnnSettings = KnnSettings()
    ann: AnnSettings = AnnSettings()
    linear: LinearSettings = LinearSettings()
    gwr: GwrSettings = GwrSettings()
    cokriging: CokrigingSettings = CokrigingSettings()
    blend: BlendSettings = BlendSettings()
    boxcox: BoxCoxSettings = BoxCoxSettings()
    selection: SelectionSettings = SelectionSettings()


@dataclass(frozen=True)
class CompareSettings:
    source: tuple[str, ...] = setting(
        (),
        "A named set of features to compare, such as radar=hh*,hv*. May be repeated.",
        metavar="NAME=LIST",
        repeat=True,
    )
