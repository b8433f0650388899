"""Which of two runs' hosts, scripts, SQL and patches differ."""

from pathlib import PurePath

from msgspec.structs import astuple

from pgdrill.runs.schema import Host, Manifest


def same_host(first: Host, second: Host) -> bool:
    """A fact that only one of the two runs recorded is no difference."""
    pairs = zip(astuple(first), astuple(second), strict=True)
    return all(left == right for left, right in pairs if left is not None and right is not None)


def changed_scenario_files(first: Manifest, second: Manifest, scenario: str) -> list[str]:
    """A run that kept no files is known by its script alone."""
    infos = [info for info in [*first.scenarios, *second.scenarios] if info.name == scenario]
    if len(infos) < 2:
        return []
    old, new = ({file.name: file.sha256 for file in info.files[1:]} for info in infos)
    changed = [PurePath(name).name for name in old if name in new and new[name] != old[name]]
    return changed if infos[0].sha256 == infos[1].sha256 else ["its script", *changed]


def changed_patches(first: Manifest, second: Manifest, build: str) -> list[str]:
    series = [info.patches for info in [*first.builds, *second.builds] if info.name == build]
    if len(series) < 2:
        return []
    shared = {patch.sha256 for patch in series[0]} & {patch.sha256 for patch in series[1]}
    return list(dict.fromkeys(patch.name for patches in series for patch in patches if patch.sha256 not in shared))
