"""The public functions, which join reading, analysis and writing."""

from mstxan.libraries import require_pyarrow

# For callers from Python, who would otherwise get an ImportError with no remedy.
require_pyarrow()
