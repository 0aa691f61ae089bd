"""Decorators for functions that only compiled code calls. Without Python's entry they compile sooner."""

from batchcast.workloads.compiled import compiled

inner = compiled(_nrt=False, no_cpython_wrapper=True)
# No fast-math flag that changes rounding: the weights must not depend on which process or CPU trained them.
vectorised = compiled(_nrt=False, no_cpython_wrapper=True, fastmath={"nnan", "nsz"}, forceinline=True)
