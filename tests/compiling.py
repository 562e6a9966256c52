from numba import njit

from pepbayes.core.linking import KernelPipeline

# For a test's own caller of compiled code. Unlike a kernel it may allocate, and it is not cached.
caller = njit(pipeline_class=KernelPipeline)
