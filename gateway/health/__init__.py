"""Whether this deployment keeps its promise: readiness, editions and metrics."""
