"""What one call of ``fit`` searches, and its ledger. A checkpoint is matched with this, and fills it."""

from __future__ import annotations

from typing import Any

import numpy as np

from skbayes._optimize.space.dimensions import Integer
from skbayes._optimize.space.distributions import is_distribution
from skbayes._optimize.space.region import MAX_ENUMERATED, Region
from skbayes._optimize.space.space import Space
from skbayes._search.candidates import Candidates
from skbayes._search.folds import Split, Workload, screening_split
from skbayes._search.goals import Goals
from skbayes._search.ledger import MAX_N_ITER, Job, Ledger
from skbayes._search.lineup import MODEL, Lineup
from skbayes._search.planning.start import Start
from skbayes._search.rounds.choice import accepts_stages
from skbayes._search.sklearn_private import named_scorers
from skbayes._search.spaces.default import Part, find_parts, joint_portfolio, joint_space
from skbayes._search.ties import SimplestTied
from skbayes._search.validation import check_names
from skbayes._utils.random_state import as_generator
from skbayes._utils.typing import Array


class SearchDefinition:
    """A search before its first fit. ``search`` is the ``BayesSearchCV``, which is read and never changed.

    ``scorer`` is the user's. That of the workload also has the metrics that only the goals name.
    """

    def __init__(
        self, search: Any, workload: Workload, splitter: Any, splits: list[Split], goals: Goals, scorer: Any
    ) -> None:
        if search.n_iter is None and (search.max_time, search.tol, search.callback) == (None, None, None):
            raise ValueError("With n_iter=None nothing would end the search. Give max_time, in seconds.")
        self.search, self.workload = search, workload
        self.splitter, self.splits, self.goals, self.scorer = splitter, splits, goals, scorer
        self.lineup = workload.estimator if isinstance(workload.estimator, Lineup) else None
        self.n_iter = search.n_iter or MAX_N_ITER
        is_extended = workload.arguments["scorer"] is not scorer
        self.has_added_metrics = is_extended and not isinstance(named_scorers(scorer), dict)
        self.space, self.portfolio = self._read_space()
        if isinstance(search.refit, SimplestTied):
            search.refit.check(
                self.space, named_scorers(workload.arguments["scorer"]) if is_extended else search.scoring
            )
        self.allows_free_rounds = not goals.has_trade_off and accepts_stages(
            workload.y, workload.arguments["fit_params"]
        )
        self.set_candidates(self.allows_free_rounds and not self._is_as_grid_search())
        # A whole grid needs no seed. Drawing none leaves NumPy's global random state as GridSearchCV would.
        needs_seed = not self.is_whole_grid or search.random_state is not None
        self.ledger = Ledger(int(as_generator(search.random_state).integers(2**62)) if needs_seed else 0)

    def _read_space(self) -> tuple[Space, list[dict[str, Any]]]:
        """Return the space as it is written, and the portfolio to start from."""
        search, lineup = self.search, self.lineup
        if lineup is None:
            return self._space_of(search.estimator, search.param_grid, self.workload)
        branches, portfolio = [], []
        for name, grid in lineup.spaces(search.estimator, search.param_grid).items():
            model, choice = lineup.models[name], {MODEL: name}
            space, settings = self._space_of(model, grid, self.workload.of(choice))
            if MODEL in space.names:
                raise ValueError(
                    f"The space of {name} has {MODEL!r}, which names a list's model. Rename that step."
                )
            branches += [{MODEL: [name], **branch} for branch in space.grid]
            portfolio += [choice | params for params in settings or [{}] * (space.size == 1)]
        return Space(branches), portfolio

    def _space_of(self, model: Any, grid: Any, workload: Workload) -> tuple[Space, list[dict[str, Any]]]:
        def parts() -> list[Part]:
            n_fitted = min(len(split.train) for split in self.splits)
            return find_parts(model, workload.X, workload.y, workload.arguments["fit_params"], n_fitted)

        if isinstance(grid, str):  # A list's model that has nothing to tune competes as it is.
            return Space(joint_space(model, found := parts(), self.lineup is not None)), joint_portfolio(
                found
            )
        space = Space(grid)
        check_names(model, space)
        if self.search.max_time is None or not find_parts(model, None, None):
            return space, []
        # Where time is short, good settings matter more than an even start, if they say enough of the space.
        portfolio = joint_portfolio(parts())
        names = set(space.names[1:])
        return space, [params for params in portfolio if 2 * len(names & params.keys()) > len(names)]

    def _is_as_grid_search(self) -> bool:
        has_interval = any(isinstance(v, Integer) or is_distribution(v) for v in self.space.written)
        return self.space.size <= (self.search.n_iter or 0) and not has_interval

    def set_candidates(self, has_free_rounds: bool) -> None:
        """Settle what is searched. This is done again if a checkpoint has its rounds the other way."""
        self.candidates = Candidates(
            self.lineup or self.search.estimator,
            self.space,
            has_free_rounds,
            self.workload.arguments,
            self.search.allowed,
        )
        self.start = Start(self.search, self.candidates, self.portfolio)
        self.adds_own = self.start.has_own and bool(self.candidates.is_outside(self.candidates.own_point))
        self.grid = self._whole_grid()
        self.is_whole_grid = self.grid is not None

    def _whole_grid(self) -> Array | None:
        """Return all points that are allowed, if the search has room for them, and one model."""
        region, room = self.candidates.region, (self.search.n_iter or 1 + self.adds_own) - self.adds_own
        grid = region.listed(max(room, MAX_ENUMERATED) if region.functions else room)
        grid = None if grid is None else grid[region.holds(grid)]
        is_lost = grid is None and region.walkers is not None and not len(region.walkers)
        if is_lost and (known := [p for p in self.start.points if not self.candidates.is_outside(p)]):
            self.candidates.region = Region(region.space, region.allowed, known=np.array(known))
        elif is_lost or (grid is not None and not len(grid)):
            raise ValueError(
                "allowed refused every setting that was examined. Write sums and orderings with Sum, or "
                "give one allowed setting in initial_params."
            )
        return grid if grid is not None and len(grid) <= room and self.lineup is None else None

    def split_of(self, job: Job) -> Split:
        split = self.splits[job.fold] if job.fold < len(self.splits) else screening_split(self.splits[0])
        assert split is not None
        return split
