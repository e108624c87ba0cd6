"""A small volume that can be filled or made read-only, and sweeps that fail each call in turn."""

import errno
import os
import random
import re
import shlex
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import BIN, BUILD, Lockstep, unavailable

FULL, READ_ONLY = os.strerror(errno.ENOSPC), os.strerror(errno.EROFS)
NO_MEMORY = "(?i)not enough memory|out of memory|cannot allocate memory|memory allocation failed"
PAGE = os.sysconf("SC_PAGE_SIZE")


class Volume:
    """A tmpfs in a mount namespace of its own. Programs that `enter` it see it at `path`; the test sees it at
    `outside`."""

    def __init__(self, path, megabytes):
        self.path = Path(path)
        self.path.mkdir(exist_ok=True)
        # Root needs no user namespace, and in one it could not hand the private Postgres to another user.
        user = os.geteuid() != 0
        command = ["unshare", "--mount", *["--map-current-user", "--keep-caps"] * user, "sh"]
        pipe = subprocess.PIPE
        self.shell = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
        try:
            self.mount("-t", "tmpfs", "-o", f"size={megabytes}m,huge=never", "tmpfs", self.path)
        except (AssertionError, BrokenPipeError) as refusal:
            unavailable(f"needs a mount namespace of its own: {refusal}")
        as_oneself = ["--user", "--preserve-credentials"] * user
        self.enter = ["nsenter", f"--target={self.shell.pid}", "--mount", *as_oneself]
        self.outside = self.reach(self.path)

    def reach(self, path):
        return Path(f"/proc/{self.shell.pid}/root{path}")

    def mount(self, *arguments):
        print(
            shlex.join(["mount", "-n", *map(str, arguments)]), "; echo $?", file=self.shell.stdin, flush=True
        )
        answer = self.shell.stdout.readline()
        assert answer == "0\n", answer

    def fill(self, pages_left=0):
        with open(self.outside / "ballast", "wb", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as refusal:
                assert refusal.errno == errno.ENOSPC
            if pages_left:
                ballast.truncate(ballast.tell() - pages_left * PAGE)

    def protect(self):
        """The kernel refuses to remount what is open for writing, so a read-only mount is laid over it.
        That one is made elsewhere, where nothing can open a file in it meanwhile."""
        aside = self.path.with_suffix(".read-only")
        aside.mkdir(exist_ok=True)
        self.mount("--bind", self.path, aside)
        self.mount("-o", "remount,bind,ro", aside)
        self.mount("--move", aside, self.path)

    def spoil(self, cause):
        self.fill() if cause == FULL else self.protect()

    def mend(self):
        self.mount("-o", "remount,bind,rw", self.path)
        (self.outside / "ballast").unlink(missing_ok=True)

    def close(self):
        self.shell.communicate(timeout=30)


def drafts_in(folder):
    pattern = r"\.(draft|part|old|damaged)$|^\.lockstep-cp-"
    return [str(path) for path in Path(folder).rglob("*") if re.search(pattern, path.name)]


def contents_of(path):
    paths = [path] if path.is_file() else sorted(path.rglob("*"))
    return {str(file.relative_to(path)): file.read_bytes() for file in paths if file.is_file()}


class Fault:
    """A plan for tests/failing_calls: `variables` make call `number` of `program` fail."""

    # "read" fails only pread, which HDF5 uses, and so is swept only where a test names it.
    KINDS = ["allocate", "write", "sync", "rename", "close"]
    HEAD = struct.Struct("6i64s512s2048s")

    def __init__(self, folder, program, kind, number, lasting):
        self.folder, self.program, self.kind, self.lasting = folder, program, kind, lasting
        code = errno.EROFS if kind == "rename" else errno.EIO if kind in ("sync", "read") else errno.ENOSPC
        self.cause = NO_MEMORY if kind == "allocate" else os.strerror(code)
        reasons = {errno.EROFS: "VolumeReadOnly", errno.EIO: "Crashed", errno.ENOSPC: "DiskFull"}
        self.reason = "OutOfMemory" if kind == "allocate" else reasons[code]
        folder.mkdir(parents=True)
        self.plan = folder.with_suffix(".plan")
        numbers = [*self.KINDS, "read"].index(kind), code, lasting, number, 0, 0
        self.plan.write_bytes(self.HEAD.pack(*numbers, program.encode(), bytes(folder), b""))
        os.truncate(self.plan, 2 << 20)
        library = BUILD / "tests/failing_calls/libfailing_calls.so"
        self.variables = {"LD_PRELOAD": str(library), "FAILING_CALLS": str(self.plan)}

    def state(self):
        with open(self.plan, "rb") as plan:
            return self.HEAD.unpack(plan.read(self.HEAD.size))

    def counted(self):
        return self.state()[4]

    def fired(self):
        return self.state()[5]

    def place(self):
        """The callers of the first call that failed."""
        names = []
        for frame in self.state()[-1].rstrip(b"\0").decode().split():
            file, _, offset = frame.rpartition("+")
            if file == self.program and (BIN / file).exists():
                found = subprocess.run(["addr2line", "-fsp", "-e", BIN / file, offset], capture_output=True)
                names.append(found.stdout.decode().strip())
            elif "failing_calls" not in file and file not in names[-1:]:
                names.append(file)
        return " < ".join(names[:8])

    def lockstep(self, **variables):
        return Lockstep(self.folder / "home", **self.variables, **variables)


def sweep(folder, program, kind, trial, sample=None):
    """Calls trial(fault) with no fault, and then with the first, second... call failing, once and lastingly,
    until none fires. With a `sample`, only that many are drawn, and LOCKSTEP_TEST_SEED chooses others."""

    def attempt(number, lasting):
        fault = Fault(folder / f"{kind}-{number}-{lasting}", program, kind, number, lasting)
        try:
            trial(fault)
        except Exception as failure:
            how = "from then on" if lasting else "once"
            problems.append(f"{kind} {number} failed {how} in {fault.place()}\n{failure!r:.1500}")
        else:
            subprocess.run(["rm", "-rf", fault.folder], check=True)
        return fault

    problems = []
    count = attempt(2**31 - 1, False).counted()
    assert count and not problems, "".join(problems)
    cases = [(number, lasting) for number in range(1, count + 1) for lasting in (False, True)]
    if sample:
        cases = random.Random(os.environ.get("LOCKSTEP_TEST_SEED", "0")).sample(
            cases, min(sample, len(cases))
        )
    with ThreadPoolExecutor(3) as pool:
        fired = sum(bool(fault.fired()) for fault in pool.map(lambda case: attempt(*case), cases))
    while not sample and attempt(count := count + 1, False).fired():  # Threads make the count vary.
        fired += 1
    print(f"{program}, {kind}: {fired} faults fired, among {count} calls")
    assert not problems, "\n".join(problems)
