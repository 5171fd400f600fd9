"""The estimator: its public methods, which read and replace one ``BanditState``."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_scalar

from skbayes._bandit.forgetting import age_by_time
from skbayes._bandit.inputs.arm_features import read_arm_features
from skbayes._bandit.inputs.arms import arms_in, as_labels, check_arms, encode, position_of
from skbayes._bandit.inputs.decisions import (
    check_decisions,
    check_exploration,
    check_min_share,
    force_floor,
    with_floor,
)
from skbayes._bandit.inputs.rewards import check_rewards
from skbayes._bandit.inputs.values import check_counts, check_positive_number, check_propensities, count_rows
from skbayes._bandit.learning import learned
from skbayes._bandit.locking import locked
from skbayes._bandit.off_policy import PolicyValue, doubly_robust
from skbayes._bandit.quadrature import probability_best, probability_of
from skbayes._bandit.rewards.base import Overall
from skbayes._bandit.rewards.featurized import FIRST_FIT_ROWS
from skbayes._bandit.state import BanditState
from skbayes._bandit.summary import may_stop, summarize, tabulate_lift
from skbayes._bandit.winner import find_winner
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.reports import Report
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.stored import Stored
from skbayes._utils.tables.labels import as_known, one_spelling
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage


class ThompsonBandit(ClassifierMixin, Stored, BaseEstimator):
    """Choose among arms by Thompson sampling, from an A/B test to a contextual policy.

    ``X`` is the context or ``None``, ``y`` the arm played and ``reward`` what it earned. Drift that
    the arms share is allowed for. Given X and no ``reward``, ``y`` is the right label and the bandit is an
    ordinary classifier. Threads may share one bandit. See :doc:`/bandit` and :doc:`/policies`.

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
        context it holds at the average context, and with ``arm_features`` for the average arm. By default
        it is learned, around the arms' common reward. ``(1, 1)`` gives the textbook Beta-Bernoulli bandit.
    features : transformer, default=None
        A map of the contexts, for rewards that are not linear in them. A clone is fitted on the first
        few hundred contexts; wrap it in :class:`~sklearn.frozen.FrozenEstimator` to use your own fit.
    exploration : float or "auto", default="auto"
        Multiplies the width of the draws in :meth:`select`; 1 is exact Thompson sampling. ``"auto"`` is
        1 without context. Varied contexts already make a bandit try every arm, so with context the draws
        start narrow and optimistic. They widen to 1.5 as the data grow, which keeps the arms comparable.
    half_life : float, default=None
        Forget the past: a reward counts half after this many further observations, of any arm.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the stream of draws. A pickle continues it; ``fit``, or setting this again, restarts it.
        With None, a copy or a loaded pickle draws afresh.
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
    [[0.1, 0.9]]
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

    get_params = locked(BaseEstimator.get_params)
    __getstate__ = locked(Stored.__getstate__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.random_state is None and hasattr(self, "_rng"):
            self._rng = np.random.default_rng()  # not from NumPy's global state, which forked workers share

    @locked
    def __sklearn_is_fitted__(self) -> bool:
        return self.arms is not None or self.arm_features is not None or hasattr(self, "_state")

    @locked
    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        ``exploration``, ``half_life``, ``min_share`` and ``random_state`` apply at once. Once there are
        data, the others wait for ``fit``.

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
        if not hasattr(self, "_state"):
            return self
        if not self._state.has_data and params.keys() & {"arms", "likelihood", "prior", "arm_features"}:
            del self._state  # nothing was learned yet, so start again from the new values
        elif "random_state" in params:
            self._rng = as_generator(self.random_state)
        return self

    @property
    @locked
    def classes_(self) -> Array:
        """The arms, sorted."""
        if hasattr(self, "_state"):
            return self._state.classes
        if (arms := self._given_arms()) is None:
            raise NotFittedError("This ThompsonBandit has no arms yet: give arms, or call fit.")
        return np.array(sorted(check_arms(arms)))

    @property
    @locked
    def pulls_(self) -> Array:
        """How many rewards each arm has had."""
        return self._state.pulls.copy() if hasattr(self, "_state") else np.zeros(len(self.classes_))

    def _given_arms(self) -> Any:
        """Return the arms that the parameters name, or None."""
        if self.arms is None and self.arm_features is not None:
            return read_arm_features(self.arm_features).keys
        return self.arms

    def _start(self, arms: Any) -> None:
        self._state, self._rng = BanditState.start(self, arms), as_generator(self.random_state)
        for name in "n_features_in_", "feature_names_in_":
            self.__dict__.pop(name, None)

    def _started(self) -> BanditState:
        """Return the state. A bandit that was given its arms starts at first use, without ``fit``."""
        if not hasattr(self, "_state"):
            with unchanged_on_error(self):
                given = self._given_arms()
                self._start(self.classes_ if given is None else given)
        return self._state

    def _at(self, X: Any) -> tuple[BanditState, Any, int]:
        """Return the state, the contexts as its model takes them, and their number."""
        state = self._started()
        contexts = state.read(self, X)
        return state, contexts, 1 if contexts is None else count_rows(contexts)

    def _over(self, X: Any) -> tuple[BanditState, Any]:
        """Return the state, and the contexts to average over; None stands for the visitors so far."""
        return (self._started(), None) if X is None else self._at(X)[:2]

    def _overall(self, X: Any) -> Overall:
        state, contexts = self._over(X)
        return state.model.overall(contexts)

    @locked
    def fit(
        self, X: Any, y: Any, reward: Any = None, sample_weight: Any = None, *, period: Any = None
    ) -> Self:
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
            How many plays each row stands for. Under ``"bernoulli"`` and ``"poisson"``, ``reward`` may then
            be their mean.
        period : label or array-like of shape (n_samples,), default=None
            When the plays happened, such as their date: one label for all rows, or one for each. Arms are
            then compared within periods. Without it, the rows are taken to be in order of time.

        Returns
        -------
        self
            The fitted bandit.
        """
        with unchanged_on_error(self):
            labels, given = as_labels(y), self._given_arms()
            # Arms that were selected, and not yet followed by labels, are a log that needs its rewards.
            needs_reward = hasattr(self, "_state") and self._state.has_selected and not self._state.saw_labels
            self._start(arms_in(labels, reward) if given is None else given)
            state = self._state._replace(has_selected=needs_reward)
            self._state = learned(self, state, X, labels, reward, sample_weight, period, first_fit_rows=1)
            if not self._state.has_data:
                raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
        return self

    @locked
    def partial_fit(
        self,
        X: Any,
        y: Any,
        reward: Any = None,
        sample_weight: Any = None,
        classes: Any = None,
        *,
        period: Any = None,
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
            How many plays each row stands for. Under ``"bernoulli"`` and ``"poisson"``, ``reward`` may then
            be their mean.
        classes : array-like, default=None
            Stands in for ``arms``, as scikit-learn's incremental classifiers expect.
        period : label or array-like of shape (n_samples,), default=None
            When the plays happened, as in :meth:`fit`. Pass it in every call or in none.

        Returns
        -------
        self
            The updated bandit.
        """
        with unchanged_on_error(self):
            labels = as_labels(y)
            if not hasattr(self, "_state"):
                given = self._given_arms()
                if self.arms is None and classes is not None:
                    usual = one_spelling(labels).tolist()
                    given = dict.fromkeys(as_known(one_spelling(np.asarray(classes)).tolist(), usual))
                self._start(arms_in(labels, reward) if given is None else given)
            if classes is not None:
                encode(np.asarray(classes), self._state.classes, "classes")
            self._state = learned(self, self._state, X, labels, reward, sample_weight, period, FIRST_FIT_ROWS)
        return self

    @locked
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
        self._state = self._started().discounted(age_by_time(elapsed, half_life))
        return self

    @locked
    def add_arm(self, arm: Any, prior: Any = None, *, features: Any = None) -> Self:
        """Add an arm. It starts at its prior or from what is known of similar arms, and so gets explored.

        Parameters
        ----------
        arm : str or number
            The new arm.
        prior : (float, float), default=None
            Its prior; by default the bandit's, if that is one pair. It cannot be combined with features.
        features : dict, series, one-row data frame, list or single value, default=None
            Its features, if the bandit has ``arm_features``. By default they are looked up there.

        Returns
        -------
        self
            The bandit.
        """
        self._state = self._started().with_arm(self, arm, prior, features)
        return self

    @locked
    def remove_arm(self, arm: Any) -> Self:
        """Remove an arm and what was learned about it. Later rewards for it are refused.

        With ``arm_features``, its past rewards go on informing the arms that are like it.

        Parameters
        ----------
        arm : str or number
            The arm to remove.

        Returns
        -------
        self
            The bandit.
        """
        self._state = self._started().without_arm(arm)
        return self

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
        state, contexts, n_rows = self._at(X)
        classes = state.classes
        n_rows, excluded = check_decisions(None if X is None else n_rows, size, exclude, top_k, classes)
        marginals = state.model.policy(contexts, check_exploration(self.exploration))
        min_share = check_min_share(self.min_share, len(classes))
        draws = marginals.draw(self._rng, (n_rows, len(classes)))
        if not state.has_selected:
            self._state = state._replace(has_selected=True)
        if excluded is not None:
            draws = np.where(excluded, -np.inf, draws)
        if min_share:
            force_floor(draws, excluded, min_share, self._rng)
        chosen = draws.argmax(axis=1) if top_k is None else np.argsort(-draws, axis=1)[:, :top_k]
        arms, single = classes[chosen], contexts is None and size is None and n_rows == 1
        if single:
            arms = arms.item() if top_k is None else arms[0]
        if not return_proba:
            return arms
        n_allowed = len(classes) - (0 if excluded is None else excluded.sum(axis=1))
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
        return self._state.classes[best]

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
        state, contexts, n_rows = self._at(X)
        return _per_row(state.model.marginals(contexts).mean_reward(), n_rows)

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
        state, contexts, n_rows = self._at(X)
        return _per_row(probability_best(state.model.marginals(contexts)), n_rows)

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
        state, contexts, n_rows = self._at(X)
        n_values = len(self._state.classes) * (n_rows + getattr(self, "n_features_in_", 0) + 1)
        check_memory(2 * int(n_samples) * n_values, "Lower n_samples, or pass fewer rows of X.")
        draws = state.model.draw_jointly(contexts, n_samples, as_generator(random_state))
        return draws[0] if contexts is None else _per_row(draws, n_rows)

    @locked
    def winner(self, error_rate: float = 0.05, X: Any = None) -> Any:
        """Return the best arm, or None while that is still open. You may ask as often as you like.

        The verdict rests on the data and not on the ``prior``, and compares arms only at times when both
        were shown. So neither drift that they share nor shifting traffic can make a winner.

        Parameters
        ----------
        error_rate : float, default=0.05
            At most this share of tests ever names a wrong arm, or one of several identical ones.
        X : array-like of shape (n_samples, n_features), default=None
            Contexts over which to average each arm's reward; by default the visitors so far.

        Returns
        -------
        arm or None
            Compare it with ``is None``, since an arm may be called 0.

        Examples
        --------
        >>> from skbayes import ThompsonBandit
        >>> bandit = ThompsonBandit().fit(None, ["old", "new"], reward=[0.10, 0.12], sample_weight=1000)
        >>> bandit.winner() is None
        True
        >>> bandit.partial_fit(None, ["old", "new"], reward=[0.10, 0.12], sample_weight=5000).winner()
        'new'
        """
        return find_winner(*self._over(X), error_rate)

    @locked
    def summary(self, X: Any = None, coverage: float = 0.95, *, error_rate: float = 0.05) -> Report:
        """Give the verdict of :meth:`winner`, and tabulate the arms, for a terminal or a notebook.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Contexts over which to average each arm's reward; by default the visitors so far.
        coverage : float, default=0.95
            The probability that each interval holds.
        error_rate : float, default=0.05
            That of the verdict.

        Returns
        -------
        report
            Prints as a table. Index it by ``"arm"``, ``"pulls"``, ``"mean"``, ``"lower"``, ``"upper"``,
            ``"P(best)"`` or ``"expected loss"`` for a column, or call ``to_frame()``.
        """
        return summarize(*self._over(X), coverage, error_rate)

    @locked
    def lift(self, control: Any, X: Any = None, coverage: float = 0.95) -> Report:
        """Tabulate each other arm's relative gain over a control: 0.1 means 10% more reward.

        Parameters
        ----------
        control : str or number
            The arm to compare with.
        X : array-like of shape (n_samples, n_features), default=None
            Contexts over which to average each arm's reward; by default the visitors so far.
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
        >>> bandit = ThompsonBandit().fit(None, ["old", "new"], reward=[0.10, 0.12], sample_weight=50_000)
        >>> bandit.lift("old")["lift"].round(2).tolist()
        [0.2]
        """
        state, contexts = self._over(X)
        return tabulate_lift(state, contexts, position_of(control, state.classes, "control"), coverage)

    @locked
    def should_stop(self, threshold: float, X: Any = None) -> bool:
        """Tell whether showing the leading arm to everyone from now on has an expected loss below threshold.

        The loss is the reward per decision given up against the truly best arm. Between nearly equal arms the
        rule stops, since a mistake is cheap; to bound the rate of false winners, use :meth:`winner`. Under
        ``"revenue"`` it also waits for a clear leader while orders are few.

        Parameters
        ----------
        threshold : float
            A loss per decision too small to care about, in the units of the reward.
        X : array-like of shape (n_samples, n_features), default=None
            Contexts over which to average each arm's reward; by default the visitors so far.

        Returns
        -------
        bool
            Whether to stop exploring.
        """
        threshold = check_positive_number(threshold, "threshold")
        return may_stop(self._overall(X), threshold)

    @locked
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
        state = self._started()
        arms, n_arms = encode(as_labels(y), state.classes), len(state.classes)
        contexts, rewards = state.read(self, X, len(arms)), check_rewards(reward, len(arms), state.kind)
        counts = check_counts(sample_weight, len(arms))
        propensities = check_propensities(propensity, len(arms))
        predicted = state.model.marginals(contexts).mean_reward()
        if greedy:
            policy = (predicted.argmax(axis=1)[:, None] == np.arange(n_arms)).astype(float)
        else:
            policy = probability_best(state.model.policy(contexts, check_exploration(self.exploration)))
            policy = with_floor(policy, n_arms, check_min_share(self.min_share, n_arms))
        # A mean with a weight stands for many outcomes, whose variance the one row does not show.
        row_variance = (counts > 1) * state.kind.least_variance(rewards)
        return doubly_robust(policy, predicted, arms, rewards, row_variance, propensities, counts, coverage)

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
        state = self._started()
        if reward is not None and propensity is not None:
            return self.off_policy_value(X, y, reward, propensity, sample_weight).value
        if reward is not None or propensity is not None or state.saw_rewards:
            raise ValueError(
                "Scoring logged plays needs both reward and propensity. In a search or a pipeline, call "
                "sklearn.set_config(enable_metadata_routing=True) and pass both to it."
            )
        labels = as_known(as_labels(y).tolist(), self._state.classes.tolist())
        predicted = self.predict(X).repeat(len(labels) if X is None else 1)
        return float(accuracy_score(labels, predicted, sample_weight=sample_weight))


def _per_row(values: Array, n_rows: int) -> Array:
    """Repeat the one row of a model that does not use the context yet."""
    return values if len(values) == n_rows else values.repeat(n_rows, axis=0)
