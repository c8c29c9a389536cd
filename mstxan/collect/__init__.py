"""Reading many captures in parallel and merging them into one run."""

from mstxan.libraries import require_pyarrow

# Workers load pyarrow late. Without this, each would report its failure as a problem with its capture.
require_pyarrow()
