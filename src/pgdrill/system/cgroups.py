"""Find the folder of a process's cgroup v2."""

from pathlib import Path, PurePosixPath


def cgroup_mount() -> Path | None:
    """Where cgroup v2 is mounted, which is not always /sys/fs/cgroup."""
    found = _mount()
    return found[1] if found else None


def cgroup_of(pid: int) -> Path | None:
    """Returns None if cgroup v2 is not mounted, or if the process is outside the part that is."""
    lines = Path(f"/proc/{pid}/cgroup").read_text(errors="surrogateescape").splitlines()
    names = [PurePosixPath(line.removeprefix("0::")) for line in lines if line.startswith("0::")]
    if not (names and (found := _mount())):
        return None
    root, mount = found
    inside = names[0].is_relative_to(root) and ".." not in names[0].relative_to(root).parts
    return mount / names[0].relative_to(root) if inside else None


def _mount() -> tuple[PurePosixPath, Path] | None:
    """Returns the cgroup at the top of the mount, which in a container may not be the root, and the mount point."""
    for line in Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        fields, _, filesystem = line.partition(" - ")
        if filesystem.startswith("cgroup2 "):
            root, mount = fields.split()[3:5]
            return PurePosixPath(root), Path(mount)
    return None
