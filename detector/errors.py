"""Exceptions for failures that the user can correct.

A message is one line that states the fault and then the remedy. Where the remedy depends on the
calling application, the message omits it and the exception has a dedicated type.
"""


class DetectorError(Exception):
    """Base class of the exceptions whose message can be shown to a user."""


class CompilationError(DetectorError):
    """OpenVINO cannot convert or compile a network, which torch can still run."""


class ModelFileError(DetectorError):
    """A model file is missing, corrupt or too large."""


class UnsupportedFormatError(DetectorError):
    """A model file has a newer format version than this code. The caller supplies the remedy."""


class IncompatibleWeightsError(DetectorError):
    """Pretrained weights do not match a backbone's shapes. The caller supplies the remedy."""


class WeightsNotFoundError(DetectorError):
    """A directory has no valid copy of the pretrained weights. The caller supplies the remedy."""


class CudaUnavailableError(DetectorError):
    """CUDA was requested but no GPU is usable. The caller supplies the remedy."""


class InvalidPrecisionError(DetectorError):
    """The requested precision is not a `PrecisionMode`. The caller supplies the remedy."""
