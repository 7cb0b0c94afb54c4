"""A project's requirements.txt: the installed versions of pathtune and its dependencies."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

HEADER = "# Pinned by pathtune. `pathtune upgrade` updates these pins and keeps other lines."


def write_requirements(path: Path) -> bool:
    """Return False, and write nothing, if `path` is a file that pathtune did not write."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else [HEADER]
    if HEADER not in lines:
        return False
    pins = _list_pins()
    kept = [line for line in lines if canonicalize_name(line.partition("==")[0]) not in pins]
    path.write_text("\n".join([*kept, *sorted(pins.values()), ""]), encoding="utf-8")
    return True


def _list_pins() -> dict[str, str]:
    versions: dict[str, str] = {}
    # A package that is only required on some platforms keeps that condition.
    markers: dict[str, str] = {}
    pending, visited = [("pathtune", "", "")], set()
    while pending:
        name, extra, marker = pending.pop()
        markers[name] = marker and markers.get(name, marker)
        if (name, extra) in visited:
            continue
        visited.add((name, extra))
        try:
            metadata = distribution(name).metadata
        except PackageNotFoundError:
            continue
        versions[name] = metadata["Version"]
        for line in metadata.get_all("Requires-Dist", []):
            if "extra ==" in line and not extra:
                continue
            required = Requirement(line)
            if not required.marker or required.marker.evaluate({"extra": extra}):
                condition = "" if "extra" in str(required.marker) else str(required.marker or "")
                key = canonicalize_name(required.name)
                pending += [(key, one, condition) for one in ("", *required.extras)]
    return {
        name: f"{name}=={version}" + (markers[name] and f" ; {markers[name]}")
        for name, version in versions.items()
    }
