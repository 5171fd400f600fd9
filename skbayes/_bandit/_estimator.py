"""The estimator: it checks input, holds the arms and the stream of draws, and asks a reward model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, _safe_indexing, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from skbayes._bandit import _inputs
from skbayes._bandit._belief import expected_loss, probability_best, probability_of
from skbayes._bandit._featurized import FIRST_FIT_ROWS, FeaturizedModel, blank_model
from skbayes._bandit._model import Feedback, RewardModel, take_arms
from skbayes._bandit._off_policy import PolicyValue, doubly_robust
from skbayes._bandit._summary import summarize
from skbayes._linear._blocks import dense
from skbayes._random import as_generator
from skbayes._regressor import check_coverage, validate_rows
from skbayes._report import Report
from skbayes._state import unchanged_on_error
from skbayes._typing import Array, Seed


class ThompsonBandit(ClassifierMixin, BaseEstimator):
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

    _model: RewardModel
    _has_context: bool | None  # None before any data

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

    def __sklearn_is_fitted__(self) -> bool:
        return self.arms is not None or hasattr(self, "_model")

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        ``exploration``, ``half_life`` and ``random_state`` apply at once. Once there are data, the
        others wait for ``fit``.

        Parameters
        ----------
        **params : dict
            The new values.

        Returns
        -------
        self
            The bandit.
        """
        super().set_params(**params)
        if not hasattr(self, "_model"):
            return self
        if self._has_context is None and params.keys() & {"arms", "likelihood", "prior"}:
            del self._model  # nothing was learned yet, so start again from the new values
        elif "random_state" in params:
            self._rng = as_generator(self.random_state)
        return self

    @property
    def classes_(self) -> Array:
        """The arms, sorted."""
        if hasattr(self, "_model"):
            return self._classes
        if self.arms is None:
            raise NotFittedError("This ThompsonBandit has no arms yet: give arms, or call fit.")
        return np.array(sorted(_inputs.check_arms(self.arms)))

    @property
    def pulls_(self) -> Array:
        """How many rewards each arm has had."""
        return self._pulls.copy() if hasattr(self, "_model") else np.zeros(len(self.classes_))

    def fit(self, X: Any, y: Any, reward: Any = None, sample_weight: Any = None) -> Self:
        """Start afresh, and learn from these rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The contexts.
        y : array-like of shape (n_samples,)
            The arms played or, without ``reward``, the right labels.
        reward : array-like of shape (n_samples,), default=None
            What each play earned.
        sample_weight : array-like of shape (n_samples,), default=None
            How many plays each row stands for. Under ``"bernoulli"``, ``reward`` may then be their rate.

        Returns
        -------
        self
            The fitted bandit.
        """
        with unchanged_on_error(self):
            labels = _inputs.as_labels(y)
            self._start(self._arms_in(labels, reward) if self.arms is None else self.arms)
            self._learn(X, labels, reward, sample_weight, first_fit_rows=1)
            if self._has_context is None:
                raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
        return self

    def partial_fit(
        self, X: Any, y: Any, reward: Any = None, sample_weight: Any = None, classes: Any = None
    ) -> Self:
        """Learn from more rows, however late they come. A refused batch changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or None
            The contexts.
        y : array-like of shape (n_samples,), or one arm
            The arms played or, without ``reward``, the right labels.
        reward : array-like of shape (n_samples,) or float, default=None
            What each play earned.
        sample_weight : array-like of shape (n_samples,), default=None
            How many plays each row stands for. Under ``"bernoulli"``, ``reward`` may then be their rate.
        classes : array-like, default=None
            Stands in for ``arms``, as scikit-learn's incremental classifiers expect.

        Returns
        -------
        self
            The updated bandit.
        """
        with unchanged_on_error(self):
            labels = _inputs.as_labels(y)
            if not hasattr(self, "_model"):
                given = classes if self.arms is None else self.arms
                self._start(self._arms_in(labels, reward) if given is None else given)
            if classes is not None:
                _inputs.encode(np.asarray(classes), self._classes, "classes")
            self._learn(X, labels, reward, sample_weight, FIRST_FIT_ROWS)
        return self

    @staticmethod
    def _arms_in(labels: Array, reward: Any) -> list[Any]:
        if reward is None:
            if labels.dtype.kind == "f" and not np.isfinite(labels).all():
                raise ValueError("y contains NaN or infinity.")
            check_classification_targets(labels)
        return sorted(_inputs.check_arms(dict.fromkeys(labels.tolist()), "y"))

    def _start(self, arms: Any) -> None:
        if self.likelihood not in ("bernoulli", "gaussian"):
            raise ValueError(f"likelihood must be 'bernoulli' or 'gaussian'; got {self.likelihood!r}.")
        if self.features is not None and not (
            hasattr(self.features, "fit") and hasattr(self.features, "transform")
        ):
            raise ValueError(
                f"features must be a transformer, with fit and transform; got {self.features!r}."
            )
        self._width()
        arms = _inputs.check_arms(arms)
        order = sorted(range(len(arms)), key=arms.__getitem__)
        self._likelihood, self._classes, self._pulls = (
            self.likelihood,
            np.array(arms)[order],
            np.zeros(len(arms)),
        )
        self._priors = self._check_priors(self.prior, arms)[order]
        self._model, self._has_context, self._saw_rewards = (
            blank_model(self.likelihood, self._priors),
            None,
            False,
        )
        self._rng = as_generator(self.random_state)
        for name in "n_features_in_", "feature_names_in_":
            self.__dict__.pop(name, None)

    def _check_priors(self, prior: Any, arms: list[Any]) -> Array:
        if prior is not None and self._likelihood == "gaussian":
            raise ValueError(
                "prior is a Beta prior, for likelihood='bernoulli'; 'gaussian' takes its scale from the data."
            )
        return _inputs.check_priors(prior, arms)

    def _ready(self) -> RewardModel:
        if not hasattr(self, "_model"):
            with unchanged_on_error(self):
                self._start(self.classes_ if self.arms is None else self.arms)
        return self._model

    def _width(self) -> float | None:
        return (
            None if self.exploration == "auto" else _positive(self.exploration, "exploration", "'auto' or ")
        )

    def _learn(self, X: Any, labels: Array, reward: Any, sample_weight: Any, first_fit_rows: int) -> None:
        if self.likelihood != self._likelihood:
            raise ValueError(
                f"likelihood was {self._likelihood!r} when the bandit started; call fit to start afresh."
            )
        if reward is None and self._saw_rewards:
            raise ValueError(
                "reward is missing. Earlier rows had one; without it, y would count as the right answer."
            )
        contexts = self._check_contexts(X, len(labels), learning=True)
        arms = _inputs.encode(labels, self._classes)
        rewards = None if reward is None else _inputs.check_rewards(reward, len(arms), self._likelihood)
        counts = _inputs.check_counts(sample_weight, len(arms))
        if sample_weight is not None and not counts.all():
            rows = np.flatnonzero(counts)
            if not len(rows):
                return
            arms, counts, rewards = arms[rows], counts[rows], None if rewards is None else rewards[rows]
            contexts = None if contexts is None else _safe_indexing(contexts, rows)
        if self._has_context is None:
            self._model, self._has_context = self._first_model(contexts, first_fit_rows), contexts is not None
        decay, weights = (
            (1.0, counts)
            if self.half_life is None
            else _age(counts, _positive(self.half_life, "half_life", "None or "))
        )
        self._model = self._model.updated(Feedback(contexts, arms, rewards, weights), decay)
        self._pulls = self._pulls + (
            counts.sum() if rewards is None else np.bincount(arms, counts, len(self._pulls))
        )
        self._saw_rewards = rewards is not None

    def _first_model(self, contexts: Any, first_fit_rows: int) -> RewardModel:
        if self.features is None:
            return blank_model(self._likelihood, self._priors, None if contexts is None else contexts[0])
        if contexts is None:
            raise ValueError("features is set, but the context X is missing.")
        if isinstance(self.features, FrozenEstimator):
            return FeaturizedModel.frozen(
                self._likelihood, self._priors, self.features, _safe_indexing(contexts, [0])
            )
        transformer = clone(self.features)
        unseeded = [
            k for k, v in transformer.get_params().items() if k.endswith("random_state") and v is None
        ]
        transformer.set_params(**{name: int(self._rng.integers(2**31)) for name in unseeded})
        return FeaturizedModel(self._likelihood, self._priors, transformer, self._model, first_fit_rows)

    def _check_contexts(self, X: Any, n_rows: int | None = None, learning: bool = False) -> Any:
        """Return X as the model takes it: a float array, or untouched for a frozen transformer."""
        if X is None:
            if self._has_context:
                raise ValueError(
                    "The context X is missing; this bandit has learned from contexts, and needs one per row."
                )
            return None
        if self._has_context is False:
            raise ValueError(
                "This bandit has learned without context, so X must be None; call fit to start afresh."
            )
        reset = self._has_context is None
        checker = self if learning or not reset else ThompsonBandit()  # only learning fixes the columns
        if isinstance(self.features, FrozenEstimator):
            validate_data(checker, X, reset=reset, skip_check_array=True)
        elif reset or not self._is_clean(X):
            X = dense(validate_rows(checker, X, reset, accept_sparse="csr", dtype=np.float64))
        if n_rows is not None and _inputs.count_rows(X) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {_inputs.count_rows(X)} and {n_rows}."
            )
        return X

    def _is_clean(self, X: Any) -> bool:
        """Whether X can skip scikit-learn's validation, which takes longer than a decision."""
        return (
            type(X) is np.ndarray
            and X.dtype == np.float64
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
            and bool(np.isfinite(X).all())
        )

    def _contexts(self, X: Any) -> tuple[Any, int]:
        self._ready()
        contexts = self._check_contexts(X)
        return contexts, 1 if contexts is None else _inputs.count_rows(contexts)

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
            per decision, or a boolean mask of shape (n_decisions, n_arms).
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
        contexts, n_rows = self._contexts(X)
        n_arms = len(self._classes)
        excluded = None if exclude is None else _inputs.check_exclusions(exclude, self._classes)
        if size is not None:
            if not isinstance(size, Integral) or size < 0 or (contexts is not None and size != n_rows):
                raise ValueError(
                    f"size must be a count of decisions, and with X its number of rows; got {size!r}."
                )
            n_rows = int(size)
        elif contexts is None and excluded is not None:
            n_rows = len(excluded)
        if top_k is not None:
            check_scalar(top_k, "top_k", Integral, min_val=1, max_val=n_arms)
            if return_proba:
                raise ValueError(
                    "Pass top_k or return_proba, not both: the probability is that of a single choice."
                )
        if excluded is not None:
            if len(excluded) not in (1, n_rows):
                raise ValueError(f"exclude has {len(excluded)} rows for {n_rows} decisions.")
            if (n_arms - excluded.sum(axis=1) < (top_k or 1)).any():
                raise ValueError(f"exclude leaves fewer than {top_k or 1} arm(s) for some decision.")

        belief = self._model.belief(contexts, self._width())
        draws = belief.draw(self._rng, (n_rows, n_arms))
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

    def add_arm(self, arm: Any, prior: Any = None) -> Self:
        """Add an arm without data, which its wide posterior then gets explored.

        Parameters
        ----------
        arm : str or number
            The new arm.
        prior : (float, float), default=None
            Its Beta prior; by default the bandit's, if that is one pair.

        Returns
        -------
        self
            The bandit.
        """
        self._ready()
        if arm in self._classes.tolist():
            raise ValueError(f"The arm {arm!r} is already there.")
        arms = _inputs.check_arms([*self._classes.tolist(), arm])
        if prior is None and not isinstance(self.prior, Mapping) and np.ndim(self.prior) == 1:
            prior = self.prior
        priors = np.vstack([self._priors, self._check_priors(prior, arms[-1:])])
        order = np.argsort(arms)
        return self._rearrange(
            np.array(arms)[order], np.where(order < len(self._classes), order, -1), priors[order]
        )

    def remove_arm(self, arm: Any) -> Self:
        """Remove an arm and what was learned about it. Later rewards for it are refused.

        Parameters
        ----------
        arm : str or number
            The arm to remove.

        Returns
        -------
        self
            The bandit.
        """
        self._ready()
        kept = np.delete(np.arange(len(self._classes)), _inputs.encode(np.array([arm]), self._classes, "arm"))
        if not len(kept):
            raise ValueError(f"{arm!r} is the last arm; add another before removing it.")
        return self._rearrange(self._classes[kept], kept, self._priors[kept])

    def _rearrange(self, classes: Array, sources: Array, priors: Array) -> Self:
        self._model = self._model.rearranged(sources, priors)
        self._classes, self._priors, self._pulls = classes, priors, take_arms(self._pulls, sources)
        return self

    def forget(self, elapsed: Any, half_life: Any) -> Self:
        """Let time pass: multiply the weight of all rewards so far by ``0.5 ** (elapsed / half_life)``.

        Parameters
        ----------
        elapsed : float or timedelta
            The time since the last call.
        half_life : float or timedelta
            The time after which a reward counts half, in the same units.

        Returns
        -------
        self
            The bandit.
        """
        if not (elapsed >= 0 * elapsed and half_life > 0 * half_life):
            raise ValueError(
                f"elapsed must be >= 0 and half_life > 0, both finite; got {elapsed!r} and {half_life!r}."
            )
        self._model = self._ready().discounted(0.5 ** float(elapsed / half_life))
        return self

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
        threshold = _positive(threshold, "threshold")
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
        return doubly_robust(
            policy,
            predicted,
            arms,
            rewards,
            is_rate * rewards * (1 - rewards),
            propensities,
            counts,
            coverage,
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


def _positive(value: Any, name: str, alternative: str = "") -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be {alternative}a positive number; got {value!r}.")
    return float(value)


def _per_row(values: Array, n_rows: int) -> Array:
    return values if len(values) == n_rows else values.repeat(n_rows, axis=0)


def _age(counts: Array, half_life: float) -> tuple[float, Array]:
    """Return the decay of the past over this batch, and what is left of each row at its end.

    Rows are in order of time. Aggregated rows have no order, so they share the batch's mean decay.
    """
    rate, total = math.log(2) / half_life, counts.sum()
    if counts.max() > 1:
        left = math.expm1(-rate * total) / math.expm1(-rate) / total
    else:
        left = np.exp(-rate * (total - counts.cumsum()))
    return math.exp(-rate * total), np.maximum(counts * left, 1e-100)
