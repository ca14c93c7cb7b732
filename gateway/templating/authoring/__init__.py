"""What helps an author before anything is sent: checks and new files."""
