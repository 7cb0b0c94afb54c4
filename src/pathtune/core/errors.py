"""The errors that users see."""


class PathtuneError(Exception):
    """A problem that the user can fix. It is shown as its message, without a traceback."""


class MissingInputError(PathtuneError):
    """The images or a backbone file that params.yaml names do not exist on this machine."""
