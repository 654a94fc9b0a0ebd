"""Compile Triton's AMD kernels through wavelog.

import wavelog.triton
wavelog.triton.enable()
"""

from ._command import WavelogError
from ._hook import WavelogWarning, disable, enable
from ._report import Report, report

__all__ = ["Report", "WavelogError", "WavelogWarning", "disable", "enable", "report"]
