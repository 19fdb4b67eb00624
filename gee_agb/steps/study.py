"""The `init` and `run` steps: a whole study from one TOML file."""

import hashlib
import json
import logging
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from gee_agb import __version__
from gee_agb.display import displayed
from gee_agb.engines.earthengine.asset_ids import is_asset_id, is_image_mask
from gee_agb.engines.settings import RasterSettings, RunSettings, WorkSettings
from gee_agb.errors import OutputError, SettingError, listing, suggest
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.settings import FeatureSettings, SampleSettings, SourceSettings
from gee_agb.files import (
    YEAR_MARK,
    PathLike,
    as_json,
    check_writable,
    comparison_tables,
    matching,
    refuse_overwrite,
    stack_path,
    staged,
)
from gee_agb.geo.rasters import stamp
from gee_agb.geo.regions import find_region
from gee_agb.mapping.manifest import manifest_path, sample_path
from gee_agb.mapping.settings import MapSettings
from gee_agb.models.settings import CompareSettings, TrainSettings
from gee_agb.parallel import digest
from gee_agb.plots.settings import CleanSettings, LidarSettings, PlotSettings, TreeSettings
from gee_agb.report.settings import ReportSettings
from gee_agb.sampling.table import stack_beside
from gee_agb.settings import PathKind, check_keys, fields_by_key, flatten, only, read
from gee_agb.sources.masks import mask_year
from gee_agb.steps.own_assets import with_own_assets
from gee_agb.steps.settings import GROUPS, StudySettings
from gee_agb.tables.units import OWN_COLUMNS
from gee_agb.totals.change.settings import SUMMING, ChangeSettings, checked_years
from gee_agb.totals.settings import TotalsSettings
from gee_agb.web import address, is_url

PRESETS = ("hunan", "zhejiang", "qilian", "bamboo", "mount-tai", "default")

log = logging.getLogger(__name__)

RESULTS = ("plots.csv", "table.csv", "model.agb", "map.tif", "totals.csv", "report.html")
CHANGE = ("change.tif", "change.csv")
COMPARISON = ("comparison.csv", *map(str, comparison_tables("comparison.csv").values()))


@displayed("Study")
@dataclass(frozen=True)
class StudyResult:
    folder: Path
    ran: list[str]
    skipped: list[str]
    totals: dict[str, Any]  # as `gee-agb totals --json` gives them, or with two years `change`
    summary: str

    def __str__(self) -> str:
        return f"{self.summary}\n\nThe results are in {self.folder}."

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


def init(folder: PathLike = ".", *, preset: str = "default") -> Path:
    """Write a commented study.toml in a folder."""
    path, text = Path(folder, "study.toml"), preset_text(preset)
    if path.exists():
        raise OutputError(f"{path} already exists. Delete it, or choose another folder.")
    with staged(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return path


def run(study: PathLike, **settings: Any) -> StudyResult:
    """Every step from plots to report, skipping those that no edit has affected.

    Keywords win over the file's keys, and "" takes one away.
    """
    path = Path(study, "study.toml") if Path(study).is_dir() else Path(study)
    in_file = read_study(path)
    settings = with_own_assets({"project": in_file.get("project")} | settings)
    check_keys(settings, *GROUPS)
    given = with_own_assets(in_file | flatten(settings, *GROUPS))
    given = {key: value for key, value in given.items() if value != ""}
    for group in GROUPS:
        read(group, given)
    mask_year(read(MapSettings, given))  # a wrong year is refused before any work
    files = read(StudySettings, given)
    if not files.plots:
        raise SettingError(f'{path} names no plots. Add a line such as plots = "plots.csv".')
    if read(RasterSettings, given).dry_run or read(RasterSettings, given).trial:
        raise SettingError("A study has no dry run or trial. Try those with `sample` and `map`.")
    if read(RasterSettings, given).drive:
        raise SettingError(
            "A study must download its map, and cannot do that from Google Drive. Use to_asset in "
            "place of drive."
        )
    folder = Path(files.out) if "out" in settings else path.parent / files.out
    inputs, years = files_named(given), _years_to_compare(given)
    of_change = [*(f"map_{year}.tif" for year in years), *CHANGE] if years else []
    for name in (*RESULTS, *COMPARISON, *of_change):
        refuse_overwrite(folder / name, *inputs)
    check_writable(folder / RESULTS[0])
    folder.mkdir(parents=True, exist_ok=True)
    # Two runs would each read the other's table and model.
    try:
        with FileLock(folder / ".lock", timeout=0):
            return _Study(given, files.plots, folder).run()
    except Timeout:
        raise OutputError(
            f"Another run is working in {folder}. Wait for it, or give this one another --out."
        ) from None


def _years_to_compare(given: Mapping[str, Any]) -> tuple[int, ...]:
    """Empty for a study of one date."""
    if not (years := read(ChangeSettings, given).years):
        return ()
    if of_totals := only(given, TotalsSettings).keys() - only(given, *SUMMING).keys():
        raise SettingError(
            "A study with two years gives a change and no total, so it cannot use "
            f"{listing(sorted(of_totals))}. Remove that from the study file. You can give it to "
            "`gee-agb totals`."
        )
    return checked_years(years)


class _Study:
    def __init__(self, given: dict[str, Any], source: str, folder: Path) -> None:
        self._given, self._source, self._folder = given, source, folder
        self._plots, self._table, self._model, self._map, self._totals, self._report = (
            folder / name for name in RESULTS
        )
        self._years = _years_to_compare(given)
        self._answer = folder / ("change.json" if self._years else "totals.json")
        self._steps = StepLog(folder)
        self._work_settings = only(given, WorkSettings)  # these change no result

    def run(self) -> StudyResult:
        self._clean()
        self._sample()
        self._train()
        if self._years:
            maps = [self._folder / f"map_{year}.tif" for year in self._years]
            for year, path in zip(self._years, maps, strict=True):
                self._make_map(f"map {year}", path, year=year)
            self._compare_and_report(*maps)
        else:
            self._make_map("map", self._map)
            self._sum_and_report()
        totals = json.loads(self._answer.read_bytes())
        summary = totals.pop("summary")
        return StudyResult(self._folder, self._steps.ran, self._steps.skipped, totals, summary)

    def _clean(self) -> None:
        settings = only(self._given, PlotSettings, TreeSettings, LidarSettings, CleanSettings)
        if (
            "region" in settings
            and "gedi" not in settings
            and not find_region(str(settings["region"])).outline
        ):
            del settings["region"]  # a province, whose outline comes with the imagery

        def work() -> None:
            from gee_agb.steps.plots import clean_plots

            account = {"gedi_project": self._work_settings.get("project")}
            cleaned = clean_plots(self._source, out=self._plots, **account | settings)
            log.info("%s", cleaned.plots.reading)

        self._steps.run(
            "plots", work, settings=settings | {"plots": self._source}, makes=[self._plots]
        )

    def _sample(self) -> None:
        settings = (
            only(self._given, SourceSettings, FeatureSettings, SampleSettings) | self._target()
        )
        if self._years:
            settings["match_years"] = True
        if read(PlotSettings, self._given).accepts_datum_error:
            settings["datum_shift"] = self._given["datum_shift"]

        def work() -> None:
            from gee_agb.steps.sample import sample

            how = only(self._given, RunSettings) | {"bucket": None}  # no upload: it has locations
            sample(self._plots, out=self._table, stack=None, **settings, **how)

        makes = [self._table, stack_path(self._table)]
        self._steps.run("sample", work, settings=settings, given=[self._plots], makes=makes)

    def _train(self) -> None:
        # In a study these name what to sample, and the table's Stack passes that on.
        ignored = {"features", "classes", "threads"}
        stack = stack_beside(self._table)
        if stack and self._given.get("type_column") and "forest_type" not in stack.features:
            ignored |= {"strata"} if self._given.get("strata") == "forest_type" else set()
        summing, training = read(TotalsSettings, self._given), read(TrainSettings, self._given)
        is_on_server = training.mask_name in FOREST_MAPS or is_image_mask(training.mask)
        if training.validation != "auto" or is_on_server or training.mask_name in ("", "none"):
            # Only a file's forest can change the folds.
            ignored |= {"mask", "mask_values", "mask_column"}
        settings = only(self._given, TrainSettings) | self._target()
        if training.validation in ("holdout", "spatial") and summing.design == "purposive":
            settings.setdefault("survey_folds", False)
        settings = {key: value for key, value in settings.items() if key not in ignored}
        sources, threads = only(self._given, CompareSettings), self._given.get("threads")
        table = [self._table, stack_path(self._table)]
        scores = [self._folder / name for name in COMPARISON]

        def fit() -> None:
            from gee_agb.steps.models import train

            train(self._table, out=self._model, threads=threads, **settings)

        def score() -> None:
            from gee_agb.steps.models import compare

            compare(self._table, out=scores[0], threads=threads, **settings, **sources)

        self._steps.run("train", fit, settings=settings, given=table, makes=[self._model])
        if any(sources.values()):
            self._steps.run(
                "compare", score, settings=settings | sources, given=table, makes=scores
            )

    def _make_map(self, step: str, out: Path, **source: int) -> None:
        settings = only(self._given, MapSettings) | source

        def work() -> None:
            from gee_agb.steps.map import make_map

            made = make_map(
                self._model, out=out, stack=None, **settings, **only(self._given, RasterSettings)
            )
            if (facts := made.manifest.map) and facts.mask:
                log.info("Mask: %s.", facts.mask.name)

        makes = [out, manifest_path(out), sample_path(out)]
        self._steps.run(step, work, settings=settings, given=[self._model], makes=makes)

    def _compare_and_report(self, before: Path, after: Path) -> None:
        settings = only(self._given, ChangeSettings, *SUMMING, ReportSettings)
        raster, table = (self._folder / name for name in CHANGE)

        def work() -> None:
            from gee_agb.steps.change import make_change

            files: dict[str, Any] = {"out": raster, "table": table, "report": self._report}
            change = make_change(
                before, after, model=self._model, **files, **settings, **self._work_settings
            )
            self._keep_answer(change.as_dict(), str(change))

        given = [self._model, manifest_path(before), manifest_path(after)]
        makes = [raster, table, self._report, self._answer]
        self._steps.run("change", work, settings=settings, given=given, makes=makes)

    def _keep_answer(self, figures: dict[str, Any], summary: str) -> None:
        with staged(self._answer) as temporary:
            temporary.write_text(as_json(figures | {"summary": summary}))

    def _sum_and_report(self) -> None:
        summing, showing = only(self._given, TotalsSettings), only(self._given, ReportSettings)

        def work() -> None:
            from gee_agb.steps.report import make_report
            from gee_agb.steps.totals import make_totals

            totals = make_totals(
                self._map, model=self._model, out=self._totals, **summing, **self._work_settings
            )
            make_report(self._map, model=self._model, out=self._report, totals=totals, **showing)
            self._keep_answer(totals.as_dict(), str(totals))

        given, makes = (
            [self._model, manifest_path(self._map)],
            [self._totals, self._report, self._answer],
        )
        self._steps.run("report", work, settings=summing | showing, given=given, makes=makes)

    def _target(self) -> dict[str, str]:
        """What later steps must be told of a target that keeps its own name."""
        name = str(pd.read_csv(self._plots, nrows=0).columns[3])
        return {} if name in (*OWN_COLUMNS, "status") else {"target": name, "unit": "none"}


class StepLog:
    """Remembers, in the results' folder, what each step was last run on and what it left."""

    def __init__(self, folder: Path) -> None:
        self.ran: list[str] = []
        self.skipped: list[str] = []
        self._path = folder / ".steps.json"
        try:
            self._done: dict[str, list[str]] = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            self._done = {}

    def run(
        self,
        name: str,
        work: Callable[[], object],
        *,
        settings: Mapping[str, Any],
        given: Sequence[Path] = (),
        makes: Sequence[Path],
    ) -> None:
        """Do the work, unless its inputs and outputs are as they were after its last run.

        `given` are earlier steps' results. They are compared by content, so an edit that changes
        none of them reruns no later step. The user's files may be huge, so they are compared by
        size and time.
        """
        files = files_named(settings)
        contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in given]
        contents += _url_stamps(settings)
        inputs = digest(__version__, sorted(settings.items()), _stamps(files), contents)
        if self._done.get(name) == [inputs, _stamps(makes)]:
            log.info("%s: unchanged.", name)
            self.skipped.append(name)
            return
        log.info("%s:", name)
        work()
        self.ran.append(name)
        self._done[name] = [inputs, _stamps(makes)]
        with staged(self._path) as temporary:
            temporary.write_text(json.dumps(self._done), encoding="utf-8")


def _url_stamps(settings: Mapping[str, Any]) -> list[str]:
    """The versions of the files that the settings name by URL or by NAME=URL."""
    known = fields_by_key(*GROUPS)
    items = (
        re.sub(r"^[^:/]*=", "", str(item))
        for key, value in settings.items()
        if known[key].metadata["path"]
        for item in (value if isinstance(value, list | tuple) else [value])
    )
    return [stamp(address(item)) for item in items if is_url(item) and "{" not in item]


def _stamps(paths: Sequence[Path]) -> str:
    found = [(path.name, path.stat()) for path in paths if path.exists()]
    return digest([(name, status.st_size, status.st_mtime_ns) for name, status in found])


def preset_text(name: str) -> str:
    key = re.sub(r"[ _]", "-", name.strip().lower())
    if key not in PRESETS:
        raise SettingError(
            f"There is no preset '{name}'.{suggest(key, PRESETS)} They are {listing(PRESETS)}."
        )
    return (resources.files("gee_agb.steps") / "presets" / f"{key}.toml").read_text("utf-8")


def read_study(path: Path) -> dict[str, Any]:
    """The file's settings, checked, with its paths made to start from its own folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        given = flatten(tomllib.loads(text), *GROUPS)
    except OSError as error:
        raise SettingError(
            f"Cannot read {path}: {error.strerror}. To write a new study file, run `gee-agb init`."
        ) from None
    except UnicodeDecodeError:
        raise SettingError(
            f"{path} is not UTF-8 text, which a study file must be. Save it again as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise SettingError(
            f"{path}: {error}. Put text in quotes. Put a path with backslashes in single quotes."
        ) from None
    known = fields_by_key(*GROUPS)
    for key, value in given.items():
        try:
            if key not in known:
                last = key.rpartition(".")[2]
                advice = (
                    f" Move '{last}' above the first [table]."
                    if last in known
                    else suggest(key, known)
                )
                raise SettingError(f"'{key}' is not a setting.{advice}")
            for group in GROUPS:
                read(group, {key: value})
        except SettingError as error:
            raise SettingError(f"{path}, line {_line_of(key, text)}: {error}") from None
    return {
        key: _from_folder(value, known[key].metadata["path"], path.parent)
        for key, value in given.items()
    }


def files_named(given: Mapping[str, Any]) -> list[Path]:
    """The files that the given settings name, as PATH or as NAME=PATH."""
    known = fields_by_key(*GROUPS)
    return [
        path
        for key, value in given.items()
        if (kind := known[key].metadata["path"])
        for item in (value if isinstance(value, list | tuple) else [value])
        if isinstance(item, str | Path)
        for found in _matches(str(item), kind) or _matches(str(item).partition("=")[2], kind)
        for path in _contents(found)
    ]


def _matches(pattern: str, kind: PathKind) -> list[Path]:
    """The paths that match. `region = "hunan"` means the province, even beside such a folder."""
    may_be_name, pattern = kind == "file or name", pattern.replace(YEAR_MARK, "????")
    found = matching(pattern) or matching(re.sub(r"(?<=\.nc):\w+$", "", pattern))  # a variable
    return [one for one in found if one.suffix or one.is_file() or not may_be_name]


def _contents(path: Path) -> list[Path]:
    from gee_agb.geo.rasters import files_behind, files_below

    files = files_below(path) if path.is_dir() else [path]
    return [behind for file in files for behind in files_behind(str(file))]


def _from_folder(value: Any, kind: PathKind | None, folder: Path) -> Any:
    """A setting's value, with a relative path made to start from the study file's folder.

    Words such as `hunan` or `worldcover` stay as they are. The path of a missing file changes
    too, or it would be sought in the current folder, where another study's file may lie.
    """
    if isinstance(value, list):
        return [_from_folder(item, kind, folder) for item in value]
    if not (isinstance(value, str) and value and kind):
        return value
    if kind != "folder" and is_asset_id(value.split(":")[0]) and not (folder / value).exists():
        return value
    is_labelled = "=" in value and not matching(str(folder / value))
    path = value.partition("=")[2] if is_labelled else value
    there = folder / Path(path).expanduser()
    # PROJ strings, URLs and WKT can hold slashes and dots too, and are no paths.
    looks_like_path = re.search(r"[*/\\]|\.[A-Za-z]\w\w+$", path) and not re.search(
        r'^\+|://|"', value
    )
    if kind == "folder" or looks_like_path or (path and _matches(str(there), kind)):
        return f"{value.removesuffix(path)}{there.resolve()}"
    return value


def _line_of(key: str, text: str) -> int:
    """Where a key is set. The TOML parser does not keep positions."""
    table = ""
    for number, line in enumerate(text.replace('"', "").splitlines(), start=1):
        if header := re.fullmatch(r"\s*\[([\w. -]+)\]\s*(#.*)?", line):
            table = f"{header[1].strip()}."
        elif "=" in line:
            name = (table + line.partition("=")[0]).replace(" ", "").replace("-", "_")
            if f"{key}.".startswith(f"{name}."):
                return number
    return 1
