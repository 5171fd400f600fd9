"""A verdict that may be asked for at any time (a mixture sequential probability ratio test; Robbins 1970).

Take the likelihood that one arm beats another, averaged over some sizes of the lead, and divide it by that of
no lead. If there is none, this ratio ever reaches c with a chance of at most 1 / c (Ville 1939). A winner
needs K / error_rate against each other arm, so that the errors of all K arms add up to the error rate.
"""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from skbayes._bandit.state import BanditState

# The leads are in log odds, in logs, or in standard deviations of a reward. Any weights keep the error rate.
# These find a lift of 15% to 30% soonest, and a fifth of them is spread over all sizes.
LEADS = np.geomspace(0.005, 2.56, 28)
LEAD_WEIGHTS = 0.8 * softmax(-((np.log(LEADS / 0.2) / 0.35) ** 2) / 2) + 0.2 / len(LEADS)


def find_winner(state: BanditState, contexts: Any, error_rate: float) -> Any:
    """Return the arm that has beaten each other one, or None."""
    if not isinstance(error_rate, Real) or not 0 < float(error_rate) <= 0.5:
        raise ValueError(
            f"error_rate must be a share above 0 and up to 0.5, such as 0.05; got {error_rate!r}."
        )
    if (evidence := state.model.evidence(contexts)) is None:
        return None
    means, scales, loadings = evidence.own.location[0], evidence.own.scale[0], evidence.loadings[:, 0]
    leader = means.argmax()
    variances = scales**2 + scales[leader] ** 2 + ((loadings - loadings[leader]) ** 2).sum(axis=1)
    # The log likelihood ratio of a Gaussian estimate d is lead (d - lead / 2) / variance.
    terms = LEADS * ((means[leader] - means)[:, None] - LEADS / 2) / np.maximum(variances, 1e-100)[:, None]
    log_ratios = np.delete(logsumexp(terms, axis=1, b=LEAD_WEIGHTS), leader)
    has_won = (log_ratios >= np.log(len(means) / error_rate)).all()
    return state.classes[leader].item() if has_won else None
