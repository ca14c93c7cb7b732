"""What became of notifications: search, cancel, replay and receipts."""
