"""What a test has shown so far: how the arms compare, and whether it may stop."""

from __future__ import annotations

import warnings
from typing import Any

from skbayes._bandit.diagnostics.cautions import cautions
from skbayes._bandit.inputs.arms import position_of
from skbayes._bandit.inputs.values import check_positive_number
from skbayes._bandit.locking import locked
from skbayes._bandit.quadrature import expected_loss
from skbayes._bandit.state import BanditState
from skbayes._bandit.summary import is_too_close, summarize, tabulate_lift
from skbayes._utils.reports import Report


class Verdicts(BanditState):
    """The part of ``ThompsonBandit`` that reports on a test."""

    @locked
    def summary(self, X: Any = None, coverage: float = 0.95) -> Report:
        """Tabulate the arms, for a terminal or a notebook.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Contexts to average over. By default a contextual bandit reports on its average context.
        coverage : float, default=0.95
            The probability that each interval holds.

        Returns
        -------
        report
            Prints as a table. Index it by ``"arm"``, ``"pulls"``, ``"mean"``, ``"lower"``, ``"upper"``,
            ``"P(best)"`` or ``"expected loss"`` for a column, or call ``to_frame()``.
        """
        model = self._started_model()
        contexts = None if X is None else self._check_contexts(X)
        title = f"Thompson bandit, {self._spec.likelihood} rewards{self._within_periods()}"
        parts = summarize(model, contexts, self._has_context, self._classes, self.pulls_, coverage)
        readings = self._encoder.readings() if hasattr(self, "_encoder") else []
        return Report(title, [*parts, *self._cautions(), *readings])

    @locked
    def lift(self, control: Any, X: Any = None, coverage: float = 0.95) -> Report:
        """Tabulate each other arm's relative gain over a control: 0.1 means 10% more reward.

        Parameters
        ----------
        control : str or number
            The arm to compare with.
        X : array-like of shape (n_samples, n_features), default=None
            Contexts over which to average each arm's reward. By default a contextual bandit reports on its
            average context.
        coverage : float, default=0.95
            The probability that each interval holds.

        Returns
        -------
        report
            Prints as a table. Index it by ``"arm"``, ``"lift"`` (the posterior median), ``"lower"``,
            ``"upper"`` or ``"P(better)"`` for a column, or call ``to_frame()``.

        Examples
        --------
        >>> from skbayes import ThompsonBandit
        >>> bandit = ThompsonBandit().fit(None, ["old", "new"], reward=[0.10, 0.12], sample_weight=5000)
        >>> bandit.lift("old")["lift"].round(2).tolist()
        [0.2]
        """
        model = self._started_model()
        position = position_of(control, self._classes, "control")
        contexts = None if X is None else self._check_contexts(X)
        title = f"Lift over {self._classes[position]}{self._within_periods()}"
        parts = tabulate_lift(model, contexts, self._has_context, self._classes, position, coverage)
        return Report(title, [*parts, *self._cautions()])

    @locked
    def should_stop(self, threshold: float, X: Any = None) -> bool:
        """Tell whether following :meth:`predict` from now on has an expected loss below ``threshold``.

        The loss is the reward per decision given up against the truly best arm. The rule bounds it on
        average over the prior, however often it is checked. It does not bound the rate of false winners.

        Under ``"revenue"``, a few large orders can mislead for weeks. So at first the leader must also be
        the best with a probability of 99%. That demand fades, and ends when the mean revenue is known to 3%.

        Parameters
        ----------
        threshold : float
            A loss per decision too small to care about, in the units of the reward.
        X : array-like of shape (n_samples, n_features), default=None
            Contexts to average over; a contextual bandit needs them.

        Returns
        -------
        bool
            Whether to stop exploring.
        """
        threshold = check_positive_number(threshold, "threshold")
        contexts, _ = self._contexts(X)
        self._cautions()
        marginals = self._model.marginals(contexts)
        if not self._model.is_informed or is_too_close(self._model, marginals):
            return False
        return bool(expected_loss(marginals).min(axis=1).mean() < threshold)

    def _within_periods(self) -> str:
        return ", compared within periods" if self._spec.has_periods else ""

    def _cautions(self) -> list[str]:
        """Warn of all that makes a comparison of the arms doubtful, and return the messages."""
        messages = cautions(
            self._timeline, self._model, self._kind, self._spec.has_periods, self._has_context
        )
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=4)
        return messages
