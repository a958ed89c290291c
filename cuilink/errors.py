"""Every failure that cuilink reports. No message holds a phrase, a context or a key."""


class CuilinkError(Exception):
    """The root of the tree; the message names the cause and, where there is one, the remedy."""


class InputError(CuilinkError):
    """A vocabulary or a user's file cannot be read."""


class OptionError(CuilinkError):
    """An option names something that this index or this service does not have."""


class UnknownConceptError(CuilinkError):
    """The id is not in the index and has no successor there."""


class IndexFolderError(CuilinkError):
    """An index is missing, damaged, too new, or cannot be written."""


class ModelError(CuilinkError):
    """An encoder cannot be loaded, or is not the one that the index was built with."""


class ServiceError(CuilinkError):
    """A remote cuilink service refused a request or could not be reached."""
