"""The estimator: its parameters and its decisions. Its base classes learn, report and evaluate."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_scalar

from skbayes._bandit.inputs.arms import as_labels
from skbayes._bandit.inputs.decisions import check_decisions, check_min_share, force_floor, with_floor
from skbayes._bandit.learner import Learner
from skbayes._bandit.locking import locked
from skbayes._bandit.off_policy import OffPolicyEvaluation
from skbayes._bandit.quadrature import probability_best, probability_of
from skbayes._bandit.roster import Roster
from skbayes._bandit.verdicts import Verdicts
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.tables.labels import as_known
from skbayes._utils.typing import Array, Seed


class ThompsonBandit(ClassifierMixin, Learner, Roster, Verdicts, OffPolicyEvaluation):
    """Choose among arms by Thompson sampling, from an A/B test to a contextual policy.

    ``X`` is the context or ``None``, ``y`` the arm played and ``reward`` what it earned. Without
    ``reward``, ``y`` is the right label and the bandit is an ordinary classifier. Threads may share one
    bandit. See :doc:`/bandit`.

    Parameters
    ----------
    arms : list of str or list of numbers, default=None
        The arms. Give them to decide before any data; otherwise the first batch defines them.
    likelihood : {"bernoulli", "gaussian", "revenue", "poisson"}, default="bernoulli"
        ``"bernoulli"`` is for rewards in [0, 1], such as clicks. ``"gaussian"`` is for amounts in any units.
        ``"revenue"`` is for amounts that are mostly zero: the chance of an order times its skewed size.
        ``"poisson"`` is for counts.
    prior : (float, float) or dict, default=None
        What is known of an arm's expected reward, or a dict of that by arm. Under ``"bernoulli"`` it is a
        Beta prior's ``(alpha, beta)``, and otherwise ``(mean, std)`` in the units of the reward. With
        context it holds at the average context, and with ``arm_features`` for the average arm.
    features : transformer, default=None
        A map of the contexts, for rewards that are not linear in them. A clone is fitted on the first
        few hundred contexts; wrap it in :class:`~sklearn.frozen.FrozenEstimator` to use your own fit.
    exploration : float or "auto", default="auto"
        Multiplies the width of the draws in :meth:`select`; 1 is exact Thompson sampling. ``"auto"`` is
        1 without context. Varied contexts already make a bandit try every arm, so with context it draws
        at a quarter of the width, around one standard deviation above the mean.
    half_life : float, default=None
        Forget the past: a reward counts half after this many further observations, of any arm.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the stream of draws. A pickle continues it; ``fit``, or setting this again, restarts it.
    min_share : float, default=0.0
        The least probability with which :meth:`select` plays each arm, at most ``1 / n_arms``. It keeps
        losing arms measured, which narrows the intervals of :meth:`lift`.
    arm_features : data frame or dict, default=None
        What describes each arm, such as a price or a topic, so that arms learn from one another. It is a
        frame that is indexed by arm or has a column ``"arm"``, or a dict from each arm to a dict, a list or
        one value. Without ``arms``, it names them.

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

    __metadata_request__fit: ClassVar = {"reward": True, "period": True}
    __metadata_request__partial_fit: ClassVar = {"reward": True, "period": True}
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
        min_share: float = 0.0,
        arm_features: Any = None,
    ) -> None:
        self.arms = arms
        self.likelihood = likelihood
        self.prior = prior
        self.features = features
        self.exploration = exploration
        self.half_life = half_life
        self.random_state = random_state
        self.min_share = min_share
        self.arm_features = arm_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    @locked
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
        marginals = self._model.marginals(contexts, self._check_exploration())
        min_share = check_min_share(self.min_share, len(self._classes))
        draws = marginals.draw(self._rng, (n_rows, len(self._classes)))
        self._has_selected = True
        if excluded is not None:
            draws = np.where(excluded, -np.inf, draws)
        if min_share:
            force_floor(draws, excluded, min_share, self._rng)
        chosen = draws.argmax(axis=1) if top_k is None else np.argsort(-draws, axis=1)[:, :top_k]
        arms, single = self._classes[chosen], contexts is None and size is None and n_rows == 1
        if single:
            arms = arms.item() if top_k is None else arms[0]
        if not return_proba:
            return arms
        n_allowed = len(self._classes) - (0 if excluded is None else excluded.sum(axis=1))
        proba = with_floor(probability_of(marginals, chosen, excluded), n_allowed, min_share)
        return arms, float(proba[0]) if single else proba

    @locked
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

    @locked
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
        return _per_row(self._model.marginals(contexts).mean_reward(), n_rows)

    @locked
    def predict_proba(self, X: Any = None) -> Array:
        """Return each arm's posterior probability of being the best.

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
        return _per_row(probability_best(self._model.marginals(contexts)), n_rows)

    @locked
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
        n_values = len(self._classes) * (n_rows + getattr(self, "n_features_in_", 0) + 1)
        check_memory(2 * int(n_samples) * n_values, "Lower n_samples, or pass fewer rows of X.")
        draws = self._model.draw_jointly(contexts, n_samples, as_generator(random_state))
        return draws[0] if contexts is None else _per_row(draws, n_rows)

    @locked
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
        self._started_model()
        if reward is not None and propensity is not None:
            return self.off_policy_value(X, y, reward, propensity, sample_weight).value
        if reward is not None or propensity is not None or self._saw_rewards:
            raise ValueError(
                "Scoring logged plays needs both reward and propensity. In a search or a pipeline, call "
                "sklearn.set_config(enable_metadata_routing=True) and pass both to it."
            )
        labels = as_known(as_labels(y).tolist(), self._classes.tolist())
        predicted = self.predict(X).repeat(len(labels) if X is None else 1)
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))


def _per_row(values: Array, n_rows: int) -> Array:
    """Repeat the one row of a model that does not use the context yet."""
    return values if len(values) == n_rows else values.repeat(n_rows, axis=0)
