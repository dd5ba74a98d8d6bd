"""The errors that instan raises on purpose."""


class InstanError(Exception):
    """Something that the user can put right; the message says how."""


class ProgramError(InstanError):
    """A program has faults."""


class DataError(InstanError):
    """The data do not fit the program."""


class SamplingError(InstanError):
    """An algorithm could not start or go on."""


class InstanWarning(UserWarning):
    """Something that is allowed, but unlikely to be meant."""
