"""The routes that outsiders reach: probes, providers' receipts and the unsubscribe page."""
