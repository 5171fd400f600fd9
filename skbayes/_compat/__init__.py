"""All code that opens the pickles and checkpoints of earlier releases, and nothing else.

No other part imports from here. Importing these modules registers what they know.
"""

from skbayes._compat import bandit as bandit
from skbayes._compat import checkpoints as checkpoints
from skbayes._compat import classifier as classifier
from skbayes._compat import estimators as estimators
from skbayes._compat import gp as gp
from skbayes._compat import paths as paths
