"""``partial_fit``: add rows to a fitted Gaussian process, and relearn it only now and then."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length

from skbayes._gaussian.likelihoods.mistakes import are_mistakes
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._gp.estimator import BaseFeatureGP
from skbayes._gp.observation.output import Output
from skbayes._gp.rows import TrainingRows
from skbayes._gp.solvers.base import Solver
from skbayes._gp.solvers.choose import SOLVERS
from skbayes._gp.solvers.inducing import on_basis
from skbayes._gp.solvers.low_rank import LowRankPosterior
from skbayes._gp.summary import extended_labels, row_labels
from skbayes._learners.levels import MAX_LEVELS
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.random_state import as_generator
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.tables.encoder import MAX_STREAM_LEVELS
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_row_weights, read_censored, refuse_shares_as_counts

# The model is learned again once the rows have grown by this factor. The cost of all those fits together is
# then a small multiple of that of the last one.
RELEARNING_GROWTH = 1.25
FAR_TARGET = 3.0  # A target is far if it lies this many times the range of the others from their middle.


def _append(
    rows: TrainingRows,
    X: Array,
    Y: Array,
    counts: Array,
    noise_scale: Array,
    censored: Array | None = None,
    old_X: Array | None = None,
) -> TrainingRows:
    """Return the earlier rows, whose inputs may have been restated as ``old_X``, followed by the new ones."""
    old_X = rows.X if old_X is None else old_X
    # Columns that the encoder has added since are 0 in the earlier rows.
    if n_added := X.shape[1] - old_X.shape[1]:
        old_X = np.pad(old_X, [(0, 0), (0, n_added)])
    flags = [np.zeros(y.shape, bool) if c is None else c for y, c in ((rows.Y, rows.censored), (Y, censored))]
    pairs = (old_X, X), (rows.Y, Y), (rows.counts, counts), (rows.noise_scale, noise_scale), flags
    return TrainingRows.of(*map(np.concatenate, pairs))


def _extend_output(
    output: Output, solver: Solver, rows: TrainingRows, X: Array, is_aside: Array | None = None
) -> tuple[Output, float]:
    """Return the output with more rows under the same hyperparameters, and the gain in log evidence.

    ``rows`` holds all of the user's rows with this output's targets. The last are new, with the inputs X.
    A rival is told which of them are set aside.
    """
    y, counts, noise_scale = (
        values[-len(X) :] for values in (rows.targets(0), rows.counts, rows.noise_scale)
    )
    values, scales, is_aside = output.new_sites(X, y, noise_scale, is_aside)
    gain = 0.0 if output.is_gaussian else float((counts * ~is_aside) @ output.predictive(X).log_density(y))
    if output.rival is not None:
        rival = _extend_output(output.rival[1], solver, rows, X, is_aside)[0]
        output = replace(output, rival=(output.rival[0], rival))
    if output.aside is not None:
        found = len(output.rows.Y) + np.flatnonzero(is_aside & (counts > 0))
        output = replace(output, aside=np.append(output.aside, found))
    if not output.is_gaussian:
        output, values = output.sharing(X, values, counts / scales**2)
        rows = _append(output.rows, X, values[:, None], counts, scales)
    if not counts.any():
        return replace(output, rows=rows), 0.0
    before, noise = output.posterior, output.posterior.prior.noise
    old, everything = output.rows.merged[0], rows.merged[0]
    new = TrainingRows.of(X, values[:, None], counts, scales).merged[0]
    # A posterior's evidence is that of its merged rows. These terms belong to the rows that were merged away.
    in_old, in_new, in_all = (data.replicate_log_evidence(noise) for data in (old, new, everything))
    if (posterior := before.extend(new, everything)) is None:
        # A stack has been weighed against these points, so they stay.
        if output.stack is not None and isinstance(before, LowRankPosterior):
            posterior = on_basis(before.widened(new.X), before.prior, everything, solver.progress)
        else:
            posterior = solver.condition(before.prior, everything)
    else:
        posterior.log_evidence += in_old + in_new - in_all
    if output.is_gaussian:
        gain = posterior.log_evidence + in_all - before.log_evidence - in_old
    learned = None if output.stack is None else output.learned or before
    return replace(output, posterior=posterior, rows=rows, learned=learned), gain


def _suits(output: Output, known: Array, X: Array, y: Array, name: str) -> bool:
    """Return whether the likelihood that was learned from the known targets also serves the new ones."""
    if not output.likelihood.admits(y).all():
        return False
    if name != "auto" or not len(y):
        return True
    # A transform is straight beyond the known targets, and Gaussian noise expects no mistakes.
    if (abs(y - (known.min() + known.max()) / 2) > FAR_TARGET * np.ptp(known)).any():
        return False
    if not output.is_gaussian:
        return True
    mean, variance, noise = output.latent(X)
    return not are_mistakes((y - mean) / np.sqrt(variance + noise), np.inf).any()


def _has_awakened(X: Array, counts: Array, n_first_rows: int, learned_count: float) -> bool:
    """Return whether a column that was constant in the first rows has shown much more since it was learned.

    Only the rows in which it differs tell what it does, so it is due once those have doubled.
    """
    is_first, X, counts = np.flatnonzero(counts) < n_first_rows, X[counts > 0], counts[counts > 0]
    differs = X[0] != X
    differs = differs[:, ~differs[is_first].any(axis=0)]
    now, then = counts @ differs, (counts * (counts.cumsum() <= learned_count * (1 + 1e-9))) @ differs
    return bool(((now > 0) & (now >= 2 * then)).any())


class StreamingMixin(BaseFeatureGP, ProbabilisticRegressor):
    """``partial_fit`` for the regressor."""

    fit: Callable[..., Self]
    _learn: Callable[..., None]
    _settings: Callable[..., Any]
    _outputs: list[Output]
    _rows: TrainingRows
    _row_labels: Array | None
    _learned_count: float  # the sum of the rows' counts when the model was last learned
    _n_first_rows: int  # the number of rows that ``fit`` saw
    random_state: Seed
    solver_: str
    log_marginal_likelihood_value_: float

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None, censored: Any = None
    ) -> Self:
        """Add rows to the fit. On an unfitted model this is ``fit``.

        The hyperparameters and the likelihood stay as they are, so under the exact solver one row costs
        O(n²). They are learned again, from all rows, once those have grown by a quarter, or if the new rows
        do not fit them: a negative target under a logarithm, a target far outside the others under "auto",
        a column's first gap, or news of a column that was constant or ignored. Under "auto" with a ``Trend``
        or a ``Seasonal`` they are learned at every call, which gives what ``fit`` gives. ``features`` keep
        their first fit. Between two such fits the trees stay, and the kernel and the levels learn.
        A call that raises changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new inputs, with the columns that ``fit`` saw.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        noise_scale : array-like of shape (n_samples,), default=None
            Each row's noise has this many times the common standard deviation.
        censored : array-like of bool, of shape (n_samples,) or that of y, default=None
            True where the target is only known to exceed y.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import FeatureGPRegressor
        >>> x = np.linspace(0, 6, 30)
        >>> model = FeatureGPRegressor().fit(x[:, None], np.sin(x))
        >>> model.partial_fit([[9.0]], [np.sin(9.0)]).predict([[9.0]]).round(2).tolist()
        [0.41]
        """
        if not hasattr(self, "_outputs"):
            return self.fit(X, y, sample_weight, noise_scale, censored)
        with unchanged_on_error(self):
            self._check_parameters()
            labels, known_columns = row_labels(X, y), self._rows.merged[0].X.shape[1]
            X, restated = self._read_new_rows(X)
            check_consistent_length(X, y)
            Y = self._check_targets(y, (len(X), len(self._outputs)))
            check_magnitude(Y, "y", smallest=0)
            counts, scales = check_row_weights(sample_weight, noise_scale, len(Y))
            refuse_shares_as_counts(counts, self._rows.counts.sum())
            rows = _append(self._rows, X, Y, counts, scales, read_censored(censored, Y), restated)
            self._row_labels = extended_labels(self._row_labels, len(self._rows.Y), labels, len(Y))

            has_scales, kept = bool((rows.noise_scale != 1).any()), counts > 0
            name = self._settings(Y, counts, has_scales, None)[0]
            targets = zip(self._outputs, self._rows.Y[self._rows.counts > 0].T, Y[kept].T, strict=True)
            can_extend = (
                name != "series"  # Any new row may decide what the last ones were.
                and rows.counts.sum() < RELEARNING_GROWTH * self._learned_count
                and restated is None
                and X.shape[1] == known_columns
                and all(rows.targets(k).ndim == self._rows.targets(k).ndim for k in range(Y.shape[1]))
                and all(_suits(output, known, X[kept], new, name) for output, known, new in targets)
                and not _has_awakened(rows.X, rows.counts, self._n_first_rows, self._learned_count)
            )
            if not (can_extend and self._extend(rows, X)):
                self._learn(rows, has_scales, as_generator(self.random_state))
        return self

    def _read_new_rows(self, X: Any) -> tuple[Array, Array | None]:
        """Teach the encoder the rows. Return them encoded, and the earlier ones if those now differ."""
        if (earlier := self._encoder) is None:
            return self._check_rows(X), None
        most = MAX_STREAM_LEVELS if earlier.one_hot else MAX_LEVELS  # A code costs no column.
        encoder, values = earlier.extended(X, most, self, may_restate=True, words=self._has_learners)
        restated = None
        # Words must stay the last columns.
        if not encoder.reads_like(earlier) or (earlier.is_word.any() and encoder.slots != earlier.slots):
            old_values = encoder.restated(earlier, earlier.decode(self._rows.X))
            encoder = encoder.laid_out(np.vstack([old_values, values]))
            restated = encoder.encode(old_values)
        self._encoder, X = encoder, encoder.encode(values)
        check_magnitude(X, "X", smallest=0)
        return X, restated

    def _extend(self, rows: TrainingRows, X: Array) -> bool:
        """Add the last rows, whose inputs are X. Return False if the noise is too low for that."""
        # "auto" can mix the inducing points with the neighbours, whose posterior needs no solver to grow.
        kind = SOLVERS.get(self.solver_, SOLVERS["inducing"])
        solver = kind(as_generator(self.random_state), self.solver_size)
        try:
            extended = [
                _extend_output(output, solver, rows.of_output(index), X)
                for index, output in enumerate(self._outputs)
            ]
        except np.linalg.LinAlgError:
            return False
        self._keep([output for output, _ in extended], rows)
        self.log_marginal_likelihood_value_ += sum(gain for _, gain in extended)
        return True

    def _keep(self, outputs: list[Output], rows: TrainingRows) -> None:
        words = [output.describe(self._encoder) for output in outputs]
        self._outputs, self._rows, self.likelihood_ = outputs, rows, words[0] if self._y_ndim == 1 else words
