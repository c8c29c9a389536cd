"""The public functions, which join reading, analysis and writing."""

from mstxan.libraries import require_pyarrow

# Every analysis needs pyarrow. Here its failure is one clear error, and not a traceback from each worker.
require_pyarrow()
