"""The `dask` runner's options."""

import re
from pathlib import Path

import attrs

from rowmill import Crew, JobError, Runner, component, option


@component
class Dask(Runner):
    """Move the rows on the workers of a Dask Distributed cluster, and commit them from here."""

    scheduler: str = option("The scheduler's address, such as tls://scheduler:8786.")
    tls_ca_file: Path | None = option(
        "For tls://: the authority's certificate, if Dask's own settings name none.", default=None
    )
    tls_cert: Path | None = option("For tls://: this client's certificate.", default=None)
    tls_key: Path | None = option("For tls://: that certificate's key.", default=None)
    trust_network: bool = option(
        "Send the job's passwords and keys to other machines without TLS.", default=False
    )
    wait_seconds: float = option(
        "How long to wait for the scheduler, and for a worker while there is none.",
        default=60,
        validator=attrs.validators.gt(0),
    )

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"((tcp|tls|wss?)://)?[^/]+:\d+/?", self.scheduler):
            raise JobError("write the scheduler's address as tcp://host:8786 or tls://host:8786")
        for path in filter(None, (self.tls_ca_file, self.tls_cert, self.tls_key)):
            if not path.is_file():
                raise JobError(f"there is no file {path}")
            if not self.scheduler.startswith("tls://"):
                raise JobError("the tls options need a scheduler whose address starts with tls://")

    def open(self) -> Crew:
        from rowmill_dask.cluster import Cluster  # Dask takes half a second to import

        tls_files = {
            "tls_ca_file": self.tls_ca_file,
            "tls_client_cert": self.tls_cert,
            "tls_client_key": self.tls_key,
        }
        return Cluster(
            self.scheduler,
            tls_files,
            trust_network=self.trust_network,
            wait_seconds=self.wait_seconds,
        )
