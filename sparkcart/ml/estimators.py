"""`CARTClassifier` and `CARTRegressor`: the Spark ML estimators that fit a tree to a DataFrame."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkcart.ml.models import CARTClassificationModel, CARTModel, CARTRegressionModel
from sparkcart.ml.params import ClassifierParams, RegressorParams
from sparkcart.ml.persistence import Saved
from sparkcart.spark.scoring.inputs import require_frame
from sparkcart.tree.fitted import Fitted

if TYPE_CHECKING:
    from sparkcart.ml.builder import Builder


class CARTEstimator(Estimator, Saved):
    """What the classifier and the regressor share."""

    _model_class: ClassVar[type[CARTModel]]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._set(**settings)

    def fitMultiple(self, dataset: DataFrame, paramMaps: Sequence[dict]) -> Iterator[tuple[int, Any]]:
        """A model for each map of params. They share the reading of the table, and the growing where they can."""
        from sparkcart.spark.fitting import fit_many

        require_frame(dataset)
        variants = [self.copy(extra) for extra in paramMaps]

        def fit_all() -> list[CARTModel]:
            fits = fit_many(dataset, [variant.settings for variant in variants]) if variants else []
            return [variant._model(fitted) for variant, fitted in zip(variants, fits)]

        return _SharedFits(fit_all)

    def interactive(self, df: DataFrame) -> "Builder":
        """A builder for growing a tree by hand. Use it in a `with` block, which frees the stored rows."""
        from sparkcart.ml.builder import Builder

        require_frame(df)
        return Builder(df, self.settings, self.copy()._model)

    def _fit(self, dataset: DataFrame) -> CARTModel:
        from sparkcart.spark.fitting import fit

        require_frame(dataset)
        return self._model(fit(dataset, self.settings))

    def _model(self, fitted: Fitted) -> CARTModel:
        # With the estimator's uid, a grid's params also apply to the model, as validators expect.
        return self._model_class(fitted)._resetUid(self.uid)._set(**self._given())


class CARTClassifier(CARTEstimator, ClassifierParams):
    """An exact CART classification tree, from raw columns. `explainParams()` describes the settings."""

    __signature__ = ClassifierParams._keywords()
    _model_class = CARTClassificationModel


class CARTRegressor(CARTEstimator, RegressorParams):
    """An exact CART regression tree, from raw columns. `explainParams()` describes the settings."""

    __signature__ = RegressorParams._keywords()
    _model_class = CARTRegressionModel


class _SharedFits(Iterator[tuple[int, CARTModel]]):
    """Validators draw models from several threads. The first to ask fits them all; a failure reaches every one."""

    def __init__(self, fit_all: Callable[[], list[CARTModel]]) -> None:
        self._fit_all = fit_all
        self._lock = threading.Lock()
        self._models: Iterator[tuple[int, CARTModel]] | None = None
        self._failure: BaseException | None = None

    def __next__(self) -> tuple[int, CARTModel]:
        with self._lock:
            if self._failure is not None:
                raise self._failure
            if self._models is None:
                try:
                    self._models = enumerate(self._fit_all())
                except BaseException as failure:
                    self._failure = failure
                    raise
            return next(self._models)
