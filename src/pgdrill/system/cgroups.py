"""Find the folders of a process's cgroups."""

import functools
from pathlib import Path, PurePosixPath

UNIFIED = ""  # stands for cgroup v2 where a controller of cgroup v1 would be named


def cgroup_mount() -> Path | None:
    """Return where cgroup v2 is mounted, which is not always /sys/fs/cgroup."""
    mount = _find_mount(UNIFIED)
    return mount[1] if mount else None


def cgroup_of(pid: int) -> Path | None:
    """Return None if cgroup v2 is not mounted, or if the process is outside the mounted subtree."""
    return next(iter(cgroup_lineage(pid, UNIFIED)), None)


def cgroup_lineage(pid: int, controller: str) -> list[Path]:
    """Return the process's cgroup and those above it: in v1 if the controller is bound to that, or else in v2."""
    lines = Path(f"/proc/{pid}/cgroup").read_text(errors="surrogateescape").splitlines()
    entries = (line.split(":", 2) for line in lines if line.count(":") >= 2)
    paths = {name: PurePosixPath(path) for _, names, path in entries for name in names.split(",")}
    hierarchy = controller if controller in paths else UNIFIED
    cgroup, mount = paths.get(hierarchy), _find_mount(hierarchy)
    if not cgroup or not mount:
        return []
    root, mount_point = mount
    if not cgroup.is_relative_to(root) or ".." in (inside := cgroup.relative_to(root)).parts:
        return []
    return [mount_point / folder for folder in (inside, *inside.parents)]


@functools.cache
def _find_mount(controller: str) -> tuple[PurePosixPath, Path] | None:
    """Return the mount's top cgroup (not always the root, in a container; psutil omits it) and the mount point."""
    for line in Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        fields, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split()
        if (kind == "cgroup" and controller in options.split(",")) or (kind, controller) == ("cgroup2", UNIFIED):
            root, mount_point = fields.split()[3:5]
            return PurePosixPath(root), Path(mount_point)
    return None
