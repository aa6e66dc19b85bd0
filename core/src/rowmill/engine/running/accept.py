"""`check --accept`: the guards record the source's current fields as accepted."""

from contextlib import closing

from rowmill.engine.moving.reading import read
from rowmill.engine.planning.plan import Plan
from rowmill.engine.running.job_run import JobRun


def accept(plan: Plan) -> None:
    """Complete the planning, and have the guards record what they find. No step is run."""
    needs_rows = [guard.watch.accept() for guard in plan.guards.installed]
    # A migration may need both `check --accept` and `deploy`, so they must work in either order.
    if JobRun(plan, allow_new_steps=True).has_new_steps:
        plan.source_context.note("the job's steps have changed; accept that with 'rowmill deploy'")
    if any(needs_rows) and any(schema.open for schema in plan.reader.schemas):
        for partition in plan.partitions(plan.demand):
            with closing(read(plan, partition)) as batches:
                for batch in batches:
                    plan.guards.before_steps(batch)
    plan.guards.commit()
