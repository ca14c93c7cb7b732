"""Kept apart from everything else, so that the command line can catch it without importing anything heavy."""


class UserError(Exception):
    """Something that the person who ran the command can put right. It is shown as it is, with no traceback."""
