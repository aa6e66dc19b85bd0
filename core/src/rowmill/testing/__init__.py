"""The contract checks for plugin authors: one call for each kind of component.

Each takes a component's class or installed name, and its options as a job gives them. It raises
`ContractError` with every failed check. No test framework is needed.
"""

from rowmill.testing.destinations import check_destination
from rowmill.testing.examples import Outcome, run_job_tests
from rowmill.testing.expressions import check_key_builder, check_language
from rowmill.testing.guards import check_guard
from rowmill.testing.runners import check_runner
from rowmill.testing.sources import check_source
from rowmill.testing.tables import SAMPLE_ROWS
from rowmill.testing.transforms import check_transform
from rowmill.testing.trial import ContractError

__all__ = [
    "SAMPLE_ROWS",
    "ContractError",
    "Outcome",
    "check_destination",
    "check_guard",
    "check_key_builder",
    "check_language",
    "check_runner",
    "check_source",
    "check_transform",
    "run_job_tests",
]
