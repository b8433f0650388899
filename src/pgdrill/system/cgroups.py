"""Find the folder of a process's cgroup v2."""

from pathlib import Path, PurePosixPath


def cgroup_mount() -> Path | None:
    """Return where cgroup v2 is mounted, which is not always /sys/fs/cgroup."""
    mount = _find_mount()
    return mount[1] if mount else None


def cgroup_of(pid: int) -> Path | None:
    """Return None if cgroup v2 is not mounted, or if the process is outside the mounted subtree."""
    lines = Path(f"/proc/{pid}/cgroup").read_text(errors="surrogateescape").splitlines()
    cgroup = next((PurePosixPath(line.removeprefix("0::")) for line in lines if line.startswith("0::")), None)
    mount = _find_mount()
    if not cgroup or not mount:
        return None
    root, mount_point = mount
    inside = cgroup.is_relative_to(root) and ".." not in cgroup.relative_to(root).parts
    return mount_point / cgroup.relative_to(root) if inside else None


def _find_mount() -> tuple[PurePosixPath, Path] | None:
    """Return the mount's top cgroup (not always the root, in a container; psutil omits it) and the mount point."""
    for line in Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        fields, _, filesystem = line.partition(" - ")
        if filesystem.startswith("cgroup2 "):
            root, mount_point = fields.split()[3:5]
            return PurePosixPath(root), Path(mount_point)
    return None
