"""What the GP regressor and the GP classifier share: their parameters, and how they read X."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import kernels as sk
from sklearn.utils import check_array, check_scalar, get_tags

from skbayes._gp.feature_map import as_features, fit_features
from skbayes._gp.kernels.columns import named_columns
from skbayes._gp.kernels.structural import follows_the_clock
from skbayes._gp.kernels.table import takes_codes
from skbayes._gp.shapley import systematic_sample
from skbayes._gp.solvers.choose import SOLVERS
from skbayes._utils.extremes import MAX_MAGNITUDE, check_magnitude
from skbayes._utils.tables.dates import time_resolutions
from skbayes._utils.tables.encoder import ColumnEncoder, fit_encoder
from skbayes._utils.tables.frames import Records, as_table, is_table
from skbayes._utils.tables.header import check_header
from skbayes._utils.tables.sample import Cells
from skbayes._utils.typing import Array

MAX_SOLVER_SIZE = 10_000  # the largest solver_size that is accepted
EXPLAINING_ROWS = 512  # With ``features``, so many raw rows are kept.


class BaseFeatureGP(BaseEstimator):
    """Turns the user's rows into the columns on which the kernel acts, by an encoder or by ``features``."""

    kernel: Any
    features: Any
    optimizer: str | None
    solver: str
    solver_size: int | None
    verbose: bool
    _time_resolutions: Sequence[str] = ()  # of the dates and durations that ``features`` was fitted on
    _sample: Cells | None = None  # raw rows on which ``features`` was fitted, for ``explain``

    def _check_parameters(self) -> None:
        if self.kernel is not None and not isinstance(self.kernel, sk.Kernel):
            raise TypeError(
                "kernel must be None or a kernel object from sklearn.gaussian_process.kernels, such as "
                f"1.0 * Matern(); got {self.kernel!r}. A transformer goes in features."
            )
        if self.optimizer not in ("lbfgs", None):
            raise ValueError(f"optimizer must be 'lbfgs' or None; got {self.optimizer!r}.")
        if self.solver not in ("auto", *SOLVERS):
            raise ValueError(f"solver must be one of {['auto', *SOLVERS]}; got {self.solver!r}.")
        if self.solver_size is not None:
            check_scalar(self.solver_size, "solver_size", Integral, min_val=2, max_val=MAX_SOLVER_SIZE)
            if self.solver == "auto":
                raise ValueError("solver_size means something else to each solver; name a solver with it.")

    @property
    def _has_learners(self) -> bool:
        """Whether the model is left to the defaults, so that pooled effects and trees may join the kernel."""
        given = (getattr(self, name, None) for name in ("kernel", "features", "noise_variance", "mean"))
        return all(value is None for value in given) and self.optimizer is not None and self.solver == "auto"

    def _read_training_rows(self, X: Any, sample_weight: Any, in_utc: bool = False) -> Any:
        """Set the encoder and return its array or, with ``features``, return the rows for the transformer.

        Under a season of the calendar, dates count on their local clock.
        """
        self._encoder: ColumnEncoder | None = None
        if self.features is not None:
            return self._validate_for_features(X, reset=True)
        self._encoder, X = fit_encoder(
            self,
            X,
            one_hot=not takes_codes(self.kernel),
            sample_weight=sample_weight,
            wanted=named_columns(self.kernel),
            words=self._has_learners,
            local=follows_the_clock(self.kernel) and not in_utc,
        )
        return X

    def _fit_features(self, X: Any, y: Array, counts: Array, rng: np.random.Generator) -> Array:
        """Set ``features_``, and return the columns on which the kernel acts."""
        if self.features is None:
            self.features_ = None
            check_magnitude(X, "X")
            return X
        self._sample = Cells.of(X, np.unique(systematic_sample(counts, EXPLAINING_ROWS)))
        self.features_, X = fit_features(self.features, X, y, counts, rng)
        # Under the default linear kernel, a tiny feature beside ordinary ones has no effect and is allowed.
        is_harmless = self.kernel is None and max(X.max(), -X.min()) >= 1 / MAX_MAGNITUDE
        check_magnitude(X, "the output of features", 0 if is_harmless else 1 / MAX_MAGNITUDE)
        return X

    def _validate_for_features(self, X: Any, reset: bool) -> Any:
        if isinstance(as_table(X), Records):  # Dicts are for the transformer to make sense of.
            return X
        if not is_table(X):  # a frame goes to the transformer as it is, with its names and types
            X = check_array(
                X, dtype=None, accept_sparse="csr", ensure_all_finite=False, allow_nd=True, input_name="X"
            )
        reads_dates = type(self.features).__module__.startswith("skbayes")  # ours convert them to seconds
        if reset:
            self._time_resolutions = time_resolutions(X)
        elif time_resolutions(X) != list(self._time_resolutions) and not reads_dates:
            warnings.warn(
                f"The dates or durations in X count in {time_resolutions(X)}, but those of fit counted in "
                f"{self._time_resolutions}. The transformer in features may misread them: cast them alike.",
                stacklevel=4,
            )
        check_header(self, X, reset)
        return X

    def _check_rows(self, X: Any) -> Array:
        if self._encoder is not None:
            # All zeros would lie amid the known levels, where a kernel is surest, so a new level is a gap.
            X = self._encoder.blank_unseen(self._encoder.transform(X, self, keep_gaps=True))
        elif self.features_ is not None:
            X = as_features(self.features_.transform(self._validate_for_features(X, reset=False)))
        check_magnitude(X, "X" if self.features_ is None else "the output of features", smallest=0)
        return X

    @contextmanager
    def _progress_bar(self) -> Iterator[Callable[[str], None]]:
        """Yield a function that counts one step of the fit and shows its status."""
        if not self.verbose:
            yield lambda status: None
            return
        from tqdm.auto import tqdm  # imported only here, because in a notebook it loads the widgets

        with tqdm(desc=type(self).__name__, unit=" steps") as bar:

            def progress(status: str) -> None:
                bar.set_postfix_str(status, refresh=False)
                bar.update()

            yield progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.features is None
        if hasattr(self.features, "__sklearn_tags__"):
            inner = get_tags(self.features).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags
