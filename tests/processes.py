"""Finds the processes that belong to one Lockstep home."""

from pathlib import Path


def processes_of(home):
    """Maps each live process's id to its program's name and its environment."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            entries = (folder / "environ").read_bytes().decode(errors="replace").split("\0")
            variables = dict(entry.split("=", 1) for entry in entries if "=" in entry)
            if variables.get("LOCKSTEP_HOME") == str(home) or (folder / "cwd").resolve().is_relative_to(home):
                found[int(folder.name)] = ((folder / "exe").resolve().name, variables)
        except OSError:
            continue
    return found


def find_process(home, program, rank, attempt=0):
    wanted = (program, str(rank), str(attempt))
    for pid, (name, variables) in processes_of(home).items():
        if (name, variables.get("LOCKSTEP_RANK"), variables.get("LOCKSTEP_ATTEMPT")) == wanted:
            return pid
    return None
