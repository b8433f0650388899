"""Which of two runs' hosts, scripts, SQL and patches differ."""

from pathlib import PurePath

from msgspec.structs import astuple

from pgdrill.runs.schema import Host, Manifest


def same_host(first: Host, second: Host) -> bool:
    """A fact that only one of the two runs recorded is no difference."""
    pairs = zip(astuple(first), astuple(second), strict=True)
    return all(ours == theirs for ours, theirs in pairs if ours is not None and theirs is not None)


def changed_scenario_files(one: Manifest, two: Manifest, scenario: str) -> list[str]:
    """A run that kept no files is known by its script alone."""
    infos = [info for manifest in (one, two) for info in manifest.scenarios if info.name == scenario]
    if len(infos) < 2:
        return []
    ours, theirs = ({file.name: file.sha256 for file in info.files[1:]} for info in infos)
    changed = [PurePath(name).name for name in ours if theirs.get(name, ours[name]) != ours[name]]
    return ["its script"] * (infos[0].sha256 != infos[1].sha256) + changed


def changed_patches(one: Manifest, two: Manifest, build: str) -> list[str]:
    patches = [info.patches for manifest in (one, two) for info in manifest.builds if info.name == build]
    if len(patches) < 2:
        return []
    same = {patch.sha256 for patch in patches[0]} & {patch.sha256 for patch in patches[1]}
    return list(dict.fromkeys(patch.name for its in patches for patch in its if patch.sha256 not in same))
