"""NNCF logs by default, so each result's summary is shown the same way."""

import logging

nncf_logger = logging.getLogger("octile.compat.nncf")
nncf_logger.addHandler(logging.StreamHandler())
nncf_logger.setLevel(logging.INFO)
nncf_logger.propagate = False


def set_log_level(level: int) -> None:
    """Above `logging.INFO`, neither the summary nor the progress shows."""
    nncf_logger.setLevel(level)


def disable_logging() -> None:
    set_log_level(logging.CRITICAL)
