"""The exceptions. Of these, a request can only meet `OfflineMiss`."""


class Error(Exception):
    """The cache cannot be listed or cleaned; also the base of the others."""


class SettingError(Error, ValueError):
    """An option is wrong. The message starts with its name."""


class OpenError(Error, OSError):
    """The location cannot be used."""


class OfflineMiss(Error):
    """The cache is offline and has no reply. Adapters raise it as their library's connection error too."""


class InputError(Error, ValueError):
    """A schema, an example or a selector is wrong, or a page is over a limit. Nothing was stored."""


class NoSelectors(Error):
    """No selector set vouches for the page, so its records would be a guess."""


class LlmError(NoSelectors):
    """That is because the LLM did not answer, or gave what is not on the page."""


class UnclearValue(UserWarning):
    """An optional field is `None` because the page was unclear, not because it lacks the value."""
