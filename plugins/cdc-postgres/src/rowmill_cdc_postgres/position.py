"""Where an output stands, and how each table stood when the output last had all of it."""

from collections.abc import Mapping
from typing import Any, Final

import msgspec

from rowmill.toolkit import read_versioned
from rowmill_cdc import Layout
from rowmill_cdc_postgres.catalog import CatalogEntry, FollowedTable

FORMAT_VERSION: Final = 1


class LoadedTable(msgspec.Struct, frozen=True):
    """A table's state in the catalog when an output last had all its rows."""

    layout: Layout
    membership: int
    """The oid of its entry in the publication. If that changes, the log may lack some changes."""
    files: dict[int, int]
    """The data file of the table or of each partition, by its oid."""
    versions: list[str]
    labels: dict[str, str]
    names: list[str] = []
    """The names of the columns that `versions` and the layout's revision describe, if known."""

    @classmethod
    def of(cls, table: FollowedTable, facts: CatalogEntry, membership: int) -> "LoadedTable":
        read = [a for a in facts.attributes if a.name in table.logged or a.name in table.generated]
        return cls(
            Layout.of(table.schema, " ".join(str(each.number) for each in read)),
            membership,
            {part.oid: part.file for part in facts.parts},
            [each.version for each in read],
            {oid: version for each in read for oid, version in each.label_versions.items()},
            [each.name for each in read],
        )

    def was_altered(self, now: "LoadedTable") -> bool:
        """Say whether rows may have changed or gone with no entry in the log."""
        is_rewritten = self._has_moved(now) and self.versions != now.versions
        is_redefined = self.layout != now.layout or self.is_relabelled(now.labels)
        has_swapped_names = self.names not in ([], now.names)
        return is_rewritten or is_redefined or has_swapped_names or self.lost_rows(now)

    def _has_moved(self, now: "LoadedTable") -> bool:
        """ALTER COLUMN ... USING changes a column's entry and the files; VACUUM only the files."""
        return any(now.files.get(oid, file) != file for oid, file in self.files.items())

    def is_relabelled(self, labels: Mapping[str, str]) -> bool:
        return any(self.labels.get(oid, version) != version for oid, version in labels.items())

    def lost_rows(self, now: "LoadedTable") -> bool:
        is_known = self.membership == now.membership and self.layout.revision
        return not (is_known and self.files.keys() <= now.files.keys())

    def kept(self, now: "LoadedTable") -> set[str]:
        """Name the columns that are the same ones as before, and were not rewritten."""
        before, has_moved = self._columns(), self._has_moved(now)
        return {
            name
            for name, (number, version) in now._columns().items()
            if name in before
            and before[name][0] == number
            and (before[name][1] == version or not has_moved)
        }

    def altered_columns(self, now: "LoadedTable") -> set[str]:
        """Name the columns whose entries in the catalog were written, even if to no effect."""
        before = self._columns()
        return {name for name, entry in now._columns().items() if before.get(name, entry) != entry}

    def _columns(self) -> dict[str, tuple[str, str]]:
        names = self.names or [name for name, _ in self.layout.columns]
        entries = zip(self.layout.revision.split(), self.versions, strict=True)
        return dict(zip(names, entries, strict=False))

    def outdated(self) -> "LoadedTable":
        """Have the next pass read the table again."""
        return msgspec.structs.replace(self, membership=-1)


class Position(msgspec.Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    slot: str
    lsn: int
    """Every transaction whose commit starts before this place has been delivered."""
    tables: dict[str, LoadedTable] = {}

    @classmethod
    def parse(cls, stored: Any) -> "Position":
        return read_versioned(stored, cls, FORMAT_VERSION)


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def lsn_of(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)
