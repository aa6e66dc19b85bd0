"""dlt reports its use unless it is told not to."""

import os
import sys


def turn_off() -> None:
    """Call this before dlt, or a file that uses it, is imported."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    # The caller imported dlt first, so it has already read its settings.
    if "dlt" in sys.modules:
        from dlt.common.runtime.run_context import active
        from dlt.common.runtime.telemetry import stop_telemetry

        active().runtime_config.dlthub_telemetry = False
        stop_telemetry()
