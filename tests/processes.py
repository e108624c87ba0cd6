"""Finds processes by their environment."""

from pathlib import Path

Processes = dict[int, tuple[str, dict[str, str]]]


def all_processes() -> Processes:
    """Maps each live process's id to its program's name and its environment."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            entries = (folder / "environ").read_bytes().decode(errors="replace").split("\0")
            variables = dict(entry.split("=", 1) for entry in entries if "=" in entry)
            found[int(folder.name)] = ((folder / "exe").readlink().name, variables)
        except OSError:
            continue
    return found


def works_in(pid: int, folder: Path) -> bool:
    try:
        return Path(f"/proc/{pid}/cwd").readlink().is_relative_to(folder)
    except OSError:
        return False


def processes_of(home: Path) -> Processes:
    """Those of one Lockstep home, its Postgres included."""
    return {
        pid: process
        for pid, process in all_processes().items()
        if process[1].get("LOCKSTEP_HOME") == str(home) or works_in(pid, home)
    }


def find_process(home: Path, program: str, rank: int, attempt: int = 0) -> int | None:
    wanted = (program, str(rank), str(attempt))
    for pid, (name, variables) in processes_of(home).items():
        if (name, variables.get("LOCKSTEP_RANK"), variables.get("LOCKSTEP_ATTEMPT")) == wanted:
            return pid
    return None
