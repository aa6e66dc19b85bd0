"""A job's name, by which its state is found."""

from pathlib import Path
from urllib.parse import quote

from rowmill.errors import JobError


def state_folder(directory: Path, name: str) -> Path:
    return directory / ".rowmill" / "jobs" / quote(name, safe="").replace("..", "%2E%2E")


def require_name(name: object) -> None:
    """Refuse a name that cannot have a folder of its own."""
    if not isinstance(name, str) or not name.strip().strip("."):
        raise JobError(f"{name!r} cannot be a job's name; choose one such as 'customers'")


def require_chosen_name(name: str, directory: Path) -> None:
    """Check a name that the user gave. One that comes from a table may hold any character."""
    require_name(name)
    if "/" in name or "\\" in name or not name.isprintable():
        # Renaming a job that has run would cost it its checkpoints.
        folder = state_folder(directory, name)
        if not (folder.is_dir() or any(folder.parent.glob(f"{folder.name}.*"))):
            raise JobError(f"the name {name!r} holds a slash or a control character; remove it")
