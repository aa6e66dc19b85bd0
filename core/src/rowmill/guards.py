"""What a guard works with, besides `rowmill.Guard` and `rowmill.Watch`."""

from rowmill.contracts import lineage
from rowmill.contracts.guard import AddedStep, PlanView, StepTrace, Violation
from rowmill.contracts.lineage import BoundStep

__all__ = ["AddedStep", "BoundStep", "PlanView", "StepTrace", "Violation", "lineage"]
