"""The estimator: its parameters, and the decisions and reports that it draws from what it has learned."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_scalar

from skbayes._bandit import _inputs
from skbayes._bandit._belief import expected_loss, probability_best, probability_of
from skbayes._bandit._decisions import check_decisions
from skbayes._bandit._learner import ArmLearner
from skbayes._bandit._off_policy import PolicyValue, doubly_robust
from skbayes._bandit._summary import summarize
from skbayes._random import as_generator
from skbayes._regressor import check_coverage
from skbayes._report import Report
from skbayes._typing import Array, Seed


class ThompsonBandit(ClassifierMixin, ArmLearner):
    """Choose among arms by Thompson sampling, from an A/B test to a contextual policy.

    ``X`` is the context or ``None``, ``y`` the arm played and ``reward`` what it earned. Without
    ``reward``, ``y`` is the right label and the bandit is an ordinary classifier. See :doc:`/bandit`.

    Parameters
    ----------
    arms : list of str or list of numbers, default=None
        The arms. Give them to decide before any data; otherwise the first batch defines them.
    likelihood : {"bernoulli", "gaussian"}, default="bernoulli"
        ``"bernoulli"`` is for rewards in [0, 1]: Beta counts, or a logistic model with context.
        ``"gaussian"`` is for amounts in any units: a linear model with unknown noise.
    prior : (float, float) or dict, default=None
        Under ``"bernoulli"``, the Beta prior's ``(alpha, beta)``, or a dict of them by arm.
        The default is ``(1, 1)``. With context, it is the prior of the rate at the average context.
    features : transformer, default=None
        A map of the contexts, for rewards that are not linear in them. A clone is fitted on the first
        few hundred contexts; wrap it in :class:`~sklearn.frozen.FrozenEstimator` to use your own fit.
    exploration : float or "auto", default="auto"
        Multiplies the width of the draws in :meth:`select`; 1 is exact Thompson sampling. ``"auto"`` is
        1 without context. With context, which explores by itself, it draws at a quarter of the width
        around one standard deviation above the mean.
    half_life : float, default=None
        Forget the past: a reward counts half after this many further observations, of any arm.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the stream of draws. A pickle continues it; ``fit``, or setting this again, restarts it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_arms,)
        The arms, sorted. Every result with one column per arm is in this order.
    pulls_ : ndarray of shape (n_arms,)
        How many rewards each arm has had, forgotten or not.
    n_features_in_ : int
        The number of context columns, if there is a context.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from skbayes import ThompsonBandit
    >>> bandit = ThompsonBandit(["blue", "green"], random_state=0)
    >>> bandit = bandit.partial_fit(None, ["blue", "green"], reward=[0.10, 0.12], sample_weight=[1000, 1000])
    >>> bandit.predict_proba().round(2).tolist()
    [[0.08, 0.92]]
    >>> bandit.select()
    'green'
    """

    __metadata_request__fit: ClassVar = {"reward": True}
    __metadata_request__partial_fit: ClassVar = {"reward": True}
    __metadata_request__score: ClassVar = {"reward": True, "propensity": True}

    def __init__(
        self,
        arms: Any = None,
        *,
        likelihood: str = "bernoulli",
        prior: Any = None,
        features: Any = None,
        exploration: float | str = "auto",
        half_life: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.arms = arms
        self.likelihood = likelihood
        self.prior = prior
        self.features = features
        self.exploration = exploration
        self.half_life = half_life
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def select(
        self,
        X: Any = None,
        size: int | None = None,
        *,
        exclude: Any = None,
        top_k: int | None = None,
        return_proba: bool = False,
    ) -> Any:
        """Choose arms, with an independent draw from the posterior for each decision.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            One context per decision.
        size : int, default=None
            The number of decisions without context. With X it must be its number of rows.
        exclude : list, default=None
            Arms that may not be chosen: a list of arms for all decisions, a list of such lists with one
            per decision, or a boolean mask of shape (n_decisions, n_arms) in the order of ``classes_``.
            Flags in a dict, a series or a data frame are matched to the arms by name.
        top_k : int, default=None
            Return the k best arms of each draw, best first.
        return_proba : bool, default=False
            Also return the probability that each choice had. Log it as the ``propensity``
            for :meth:`off_policy_value`. It cannot be combined with ``top_k``.

        Returns
        -------
        arms : arm, or ndarray of shape (n_decisions,) or (n_decisions, top_k)
            The choices. Without X and ``size`` there is one decision, and no axis for it.
        proba : float or ndarray of shape (n_decisions,)
            Only with ``return_proba``.
        """
        if top_k is not None and return_proba:
            raise ValueError(
                "Pass top_k or return_proba, not both: the probability is that of a single choice."
            )
        contexts, n_rows = self._contexts(X)
        n_rows, excluded = check_decisions(None if X is None else n_rows, size, exclude, top_k, self._classes)
        belief = self._model.belief(contexts, self._width())
        draws = belief.draw(self._rng, (n_rows, len(self._classes)))
        if excluded is not None:
            draws = np.where(excluded, -np.inf, draws)
        chosen = draws.argmax(axis=1) if top_k is None else np.argsort(-draws, axis=1)[:, :top_k]
        arms, single = self._classes[chosen], contexts is None and size is None and n_rows == 1
        if single:
            arms = arms.item() if top_k is None else arms[0]
        if not return_proba:
            return arms
        proba = probability_of(belief, chosen, excluded)
        return arms, float(proba[0]) if single else proba

    def predict(self, X: Any = None) -> Array:
        """Return the arm with the best posterior mean. Nothing is drawn.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            The contexts.

        Returns
        -------
        ndarray of shape (n_samples,)
            One arm per context; without context, one in all.
        """
        best = self.predict_reward(X).argmax(axis=1)
        return self._classes[best]

    def predict_reward(self, X: Any = None) -> Array:
        """Return the posterior mean of each arm's reward.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            The contexts.

        Returns
        -------
        ndarray of shape (n_samples, n_arms)
            One row per context; without context, one in all.
        """
        contexts, n_rows = self._contexts(X)
        return _per_row(self._model.belief(contexts).mean_reward(), n_rows)

    def predict_proba(self, X: Any = None) -> Array:
        """Return each arm's posterior probability of being the best, by quadrature.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            The contexts.

        Returns
        -------
        ndarray of shape (n_samples, n_arms)
            One row per context; without context, one in all.
        """
        contexts, n_rows = self._contexts(X)
        return _per_row(probability_best(self._model.belief(contexts)), n_rows)

    def sample_rewards(self, X: Any = None, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw each arm's expected reward from the posterior, leaving the stream of :meth:`select` alone.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), default=None
            The contexts. Each draw is one function over all of them.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_arms, n_samples), or (n_rows, n_arms, n_samples) with X
            The draws.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        contexts, n_rows = self._contexts(X)
        draws = self._model.draw_jointly(contexts, n_samples, as_generator(random_state))
        return draws[0] if contexts is None else _per_row(draws, n_rows)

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
            ``"P(best)"`` or ``"expected loss"`` for a column.
        """
        model = self._ready()
        contexts = None if X is None else self._check_contexts(X)
        title = f"Thompson bandit, {self._likelihood} rewards"
        return summarize(
            title, model, contexts, bool(self._has_context), self._classes, self.pulls_, coverage
        )

    def should_stop(self, threshold: float, X: Any = None) -> bool:
        """Tell whether following :meth:`predict` from now on has an expected loss below ``threshold``.

        The loss is the reward per decision given up against the truly best arm. The rule bounds it on
        average over the prior, however often it is checked. It does not bound the rate of false winners.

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
        threshold = _inputs.check_positive_number(threshold, "threshold")
        contexts, _ = self._contexts(X)
        loss = expected_loss(self._model.belief(contexts)).min(axis=1).mean()
        return bool(self._model.is_informed and loss < threshold)

    def off_policy_value(
        self,
        X: Any,
        y: Any,
        reward: Any,
        propensity: Any,
        sample_weight: Any = None,
        *,
        greedy: bool = False,
        coverage: float = 0.95,
    ) -> PolicyValue:
        """Estimate the reward per decision that this bandit would earn, from another policy's log.

        The estimate is doubly robust. Use rows that the bandit has not learned from, logged by a policy
        that gave every arm a chance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The logged contexts.
        y : array-like of shape (n_samples,)
            The arms played.
        reward : array-like of shape (n_samples,)
            What they earned.
        propensity : array-like of shape (n_samples,) or float
            The probability with which the logging policy played each of them.
        sample_weight : array-like of shape (n_samples,), default=None
            How many identical plays each row stands for.
        greedy : bool, default=False
            Value the choices of :meth:`predict`, rather than those of :meth:`select`.
        coverage : float, default=0.95
            The confidence level of the interval.

        Returns
        -------
        named tuple
            ``value``, ``std_error``, ``lower``, ``upper``, and ``effective_rows``, the number of equally
            weighted rows that would tell as much. Distrust the interval below a hundred or so.
        """
        check_coverage(coverage)
        model = self._ready()
        arms = _inputs.encode(_inputs.as_labels(y), self._classes)
        contexts = self._check_contexts(X, len(arms))
        rewards = _inputs.check_rewards(reward, len(arms), self._likelihood)
        counts = _inputs.check_counts(sample_weight, len(arms))
        propensities = _inputs.check_propensities(propensity, len(arms))
        predicted = model.belief(contexts).mean_reward()
        if greedy:
            policy = (predicted.argmax(axis=1)[:, None] == np.arange(len(self._classes))).astype(float)
        else:
            policy = probability_best(model.belief(contexts, self._width()))
        # Under "bernoulli", a weighted row with a rate stands for that share of ones among zeros.
        is_rate = (counts > 1) & (self._likelihood == "bernoulli")
        hidden_variance = is_rate * rewards * (1 - rewards)
        return doubly_robust(
            policy, predicted, arms, rewards, hidden_variance, propensities, counts, coverage
        )

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, reward: Any = None, propensity: Any = None
    ) -> float:
        """Return the off-policy value of logged rows or, for a classifier, the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The contexts.
        y : array-like of shape (n_samples,)
            The arms played or, without ``reward``, the right labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        reward : array-like of shape (n_samples,), default=None
            What each play earned.
        propensity : array-like of shape (n_samples,) or float, default=None
            The probability with which the logging policy played each arm.

        Returns
        -------
        float
            The score; greater is better.
        """
        self._ready()
        if reward is not None and propensity is not None:
            return self.off_policy_value(X, y, reward, propensity, sample_weight).value
        if reward is not None or propensity is not None or self._saw_rewards:
            raise ValueError(
                "Scoring logged plays needs both reward and propensity. In a search or a pipeline, call "
                "sklearn.set_config(enable_metadata_routing=True) and pass both to it."
            )
        labels = _inputs.as_labels(y)
        predicted = self.predict(X).repeat(len(labels) if X is None else 1)
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))


def _per_row(values: Array, n_rows: int) -> Array:
    return values if len(values) == n_rows else values.repeat(n_rows, axis=0)
