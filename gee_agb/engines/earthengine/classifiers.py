"""Forests on the server: ours, sent as text or stored as assets, and one that it fits itself."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping

import ee
import numpy as np
from numpy.typing import NDArray

from gee_agb.engines.earthengine import assets, tasks
from gee_agb.engines.earthengine.graph import Classified, Classifiers, input_names
from gee_agb.engines.earthengine.session import Session
from gee_agb.errors import ModelError, ServiceError
from gee_agb.features.layers import Layer
from gee_agb.kernels.trees import TreeEnsemble, tree_texts
from gee_agb.parallel import digest, run_tasks

log = logging.getLogger(__name__)

# A request holds 10 MiB. The check's plots and a blend's curves can take 4 MB of that.
REQUEST_TEXT_BYTES = 6_000_000
# Nor is text repeated in request after request beyond this much in all.
REPEATED_TEXT_BYTES = 200_000_000
TREES = "gee-agb-trees-"  # begins the names of our assets of trees

# Stand-ins for the characters that table assets may not keep.
END_OF_LINE, END_OF_TREE = "#", "@"

MAX_VALUES = 400_000  # plots times columns; the table travels inside each request


def push_trees(session: Session, ensembles: Iterable[TreeEnsemble], requests: int) -> Classifiers:
    """A classifier for each ensemble, to be used in so many requests."""
    texts = {one: tree_texts(one, input_names(one.n_features)) for one in ensembles}
    size = sum(len(text) + text.count("\n") for trees in texts.values() for text in trees)
    inline = size <= REQUEST_TEXT_BYTES and size * requests <= REPEATED_TEXT_BYTES
    return {
        one: ee.Classifier.decisionTreeEnsemble(
            trees if inline else _through_assets(session, trees)
        ).setOutputMode("REGRESSION")
        for one, trees in texts.items()
    }


def _through_assets(session: Session, trees: list[str]) -> ee.List:
    text = END_OF_TREE.join(trees).replace("\n", END_OF_LINE)
    name = TREES + digest(text)
    parts = {f"{name}-{n}": part for n, part in enumerate(assets.cut(text, REQUEST_TEXT_BYTES))}
    folder = assets.root(session)
    absent = {n: part for n, part in parts.items() if not assets.about(session, f"{folder}/{n}")}
    if absent:
        log.info("Uploading the trees (%.1f MB) once, as %s/%s-*.", len(text) / 1e6, folder, name)
        _upload(session, folder, absent)
    # An asset does not keep its rows in order.
    cells = [ee.FeatureCollection(f"{folder}/{n}").sort("n").aggregate_array("text") for n in parts]
    whole = ee.List(cells).flatten().join("")
    return whole.split(END_OF_TREE).map(
        lambda tree: ee.String(tree).replace(END_OF_LINE, "\n", "g")
    )


def delete_tree_assets(session: Session) -> list[str]:
    """Delete the project's assets of trees, and return their ids. A map makes its own again."""
    if any(task.is_active for task in tasks.latest_tasks(session).values()):
        raise ServiceError(
            "Some gee-agb tasks are still under way, and may need the trees. Wait for them with "
            "`gee-agb tasks --follow`, or cancel them."
        )
    folder, ours = assets.root(session), re.compile(rf"{TREES}[0-9a-f]{{16}}-\d+")
    found = [
        f"{folder}/{name}" for name in assets.children(session, folder) if ours.fullmatch(name)
    ]
    for asset in found:
        assets.delete(session, asset)
    return found


def _upload(session: Session, folder: str, parts: dict[str, str]) -> None:
    if not session.is_dry:
        assets.make(session, folder)
    known = tasks.latest_tasks(session)
    attempts = {}
    for name, text in parts.items():
        last = known.get(name, tasks.Task())
        attempts[name] = last.attempt
        if last.is_active or (last.state == "done" and assets.about(session, f"{folder}/{name}")):
            continue
        attempts[name] += 1
        table, to = assets.text_table(text), tasks.ToAsset(f"{folder}/{name}")
        if not tasks.start_table(session, table, tasks.next_id(name, last), to):
            del attempts[name]
    try:
        tasks.wait_for(session, "Storing the trees", attempts)
    except ServiceError as error:
        raise ServiceError(
            f"The model's trees could not be stored on Earth Engine. {error} You can also map with "
            "--via tiles."
        ) from None


class SmileForest:
    def __init__(
        self,
        session: Session,
        features: Mapping[str, NDArray[np.float32]],
        target: NDArray[np.float64],
        classes: Collection[str],
        *,
        trees: int,
        min_leaf: int,
        features_per_split: int | None,
    ) -> None:
        self._session, self._target = session, target
        # A class becomes a column of 0 and 1 for each of its codes.
        self._columns = [
            (name, code)
            for name, values in features.items()
            for code in (np.unique(values).tolist() if name in classes else [None])
        ]
        self._values = np.column_stack(
            [
                features[name] if code is None else features[name] == code
                for name, code in self._columns
            ]
        ).astype(np.float32)
        # Nine digits give a float32 back, in half the text that its double would take.
        self._values = self._values.astype(str).astype(np.float64)
        if self._values.size > MAX_VALUES:
            raise ModelError(
                f"--via smile uploads the table of plots, and the limit is {MAX_VALUES:,} values. "
                f"This table has {self._values.size:,}. Use --via trees or --via tiles."
            )
        self._names = input_names(len(self._columns))
        self._untrained = ee.Classifier.smileRandomForest(
            numberOfTrees=trees,
            variablesPerSplit=min(
                features_per_split or max(len(self._names) // 3, 1), len(self._names)
            ),
            minLeafPopulation=min_leaf,
            bagFraction=1.0,  # which Smile takes to mean a bootstrap, as scikit-learn draws
            seed=0,
        ).setOutputMode("REGRESSION")

    def predict(self, features: Mapping[str, Layer]) -> Layer:
        columns = (
            features[n] if code is None else features[n].equals(code) for n, code in self._columns
        )
        return Classified(self._trained(np.arange(len(self._target))), tuple(columns))

    def held_out(self, folds: NDArray[np.integer]) -> NDArray[np.float64]:
        """Each plot's prediction by a forest that has not seen its fold. Fold -1 only trains."""
        predicted = np.full(len(folds), np.nan)

        def validate(fold: int) -> None:
            forest = self._trained(np.flatnonzero(folds != fold))
            table = self._table(np.flatnonzero(folds == fold)).classify(forest, "predicted")
            for row in self._session.rows(table.select(["row", "predicted"])) or []:
                predicted[int(row["properties"]["row"])] = row["properties"]["predicted"]

        run_tasks("Validating on the server", np.unique(folds[folds >= 0]).tolist(), validate, 1)
        return predicted

    def _trained(self, rows: NDArray[np.integer]) -> ee.Classifier:
        return self._untrained.train(self._table(rows), "target", self._names)

    def _table(self, rows: NDArray[np.integer]) -> ee.FeatureCollection:
        keys = ["row", "target", *self._names]
        lists = [[n, float(self._target[n]), *self._values[n].tolist()] for n in rows.tolist()]
        return ee.FeatureCollection(
            ee.List(lists).map(lambda row: ee.Feature(None, ee.Dictionary.fromLists(keys, row)))
        )
