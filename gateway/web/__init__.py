"""All that is served over HTTP."""
