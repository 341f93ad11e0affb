"""Reads a Python project's manifests for the set-up steps, without running any of its code."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    from pip._vendor import tomli as tomllib

# The names of the extras, groups and requirement files that a check is likely to need.
WANTED = {"test", "tests", "testing", "dev", "develop", "development"}
# A requirement that can only come from an index: it has no path, URL or option but its hashes.
PLAIN = re.compile(
    r"(?!.*\.(whl|zip|tar|tgz|tbz|txz|tlz)\b)\w[\w.-]*\s*(\[[\w\s,.-]*\])?"
    r"\s*([(<>=!~][\w\s.,*+!<>=~()]*)?(;[^@/]*?)?(\s+--hash[= ]\w+:\w+)*",
    re.IGNORECASE,
)
BACKENDS = r"hatchling\.build|flit_core\.buildapi|setuptools\.build_meta|uv_build"
BACKENDS += r"|poetry\.core\.masonry\.api"
# The tools whose tables no installer or build backend reads.
INERT = r"ruff|pytest.*|mypy|pyright|ty|coverage|black|isort|pylint|tox|codespell|bandit|towncrier"


def read(path: Path = Path("pyproject.toml")) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}


def leaves(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, name + "/" + key.replace("/", " "))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, name)
    else:
        yield name, value


def is_harmless(name: str, value: object, manager: str) -> bool:
    """Whether a value of pyproject.toml cannot make the manager run the project's code."""
    lists = r"/project/(optional-)?dependencies|/dependency-groups|/build-system/requires"
    if re.match(lists + r"|/tool/uv/(dev|constraint|override)-dependencies", name):
        return bool(PLAIN.fullmatch(str(value)))
    if manager == "pip":
        return True
    if name == "/build-system/build-backend":
        return bool(re.fullmatch(BACKENDS, str(value)))
    poetry = r"(group/[^/]+/|dev-)?dependencies/[^/]+(/(version|extras|optional|python|markers))?"
    poetry += r"|name|version|description|authors|readme|(scripts|extras)/.*|group/[^/]+/optional"
    uv = r"package|default-groups|sources/[^/]+/workspace"
    tools = f"({INERT})/.*|poetry/({poetry})|uv/({uv})"
    return bool(re.fullmatch(f"/project/(?!dynamic).*|/tool/({tools})", name, re.DOTALL))


def requirement_files() -> list[Path]:
    found = []
    for pattern in ["*requirements*.txt", "requirements/*.txt", "test*/*requirements*.txt"]:
        for path in sorted(Path().glob(pattern)):
            words = set(re.split(r"[-_./]", str(path)))
            if words <= WANTED | {"requirements", "txt", "base", "common", "main"}:
                found.append(path)
    return found


def lines_of(path: Path, within: tuple[Path, ...] = ()) -> Iterator[str]:
    """The lines of a requirement file, with those of the files that it includes."""
    raw = path.read_bytes()
    text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    for line in re.sub(r"\\\r?\n", " ", re.sub(r"(?m)(^|\s)#.*", "", text)).splitlines():
        included = re.fullmatch(r"(?:-r|--requirement)[\s=]*([^:\s]+)", line.strip())
        if included and path.resolve() not in within:
            yield from lines_of(path.parent / included[1], (*within, path.resolve()))
        elif line.strip():
            yield line.strip()


def risks(manager: str) -> Iterator[str]:
    """All that the manifests say which could make the manager run code while it fetches."""
    for folder, inner, names in os.walk("."):
        inner[:] = [it for it in inner if manager != "pip" and it not in (".venv", "node_modules")]
        for path in [
            Path(folder, it) for it in names if it in ("pyproject.toml", manager + ".lock")
        ]:
            try:
                values = list(leaves(read(path)))
            except ValueError as error:
                digest = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
                yield f"{path} cannot be read: {error} (contents {digest})"
                continue
            for name, value in values:
                if path.suffix == ".lock":
                    is_local = re.search(r"/(git|path|directory|editable|url)$", name)
                    is_risky = bool(is_local) and not re.match(
                        r"https?://.*\.(whl|gz|zip|bz2)$", str(value)
                    )
                else:
                    is_risky = not is_harmless(name, value, manager)
                if is_risky:
                    yield f"{path} {json.dumps(name)} = {json.dumps(str(value))}"
    for path in requirement_files() if manager == "pip" else []:
        yield from (line for line in lines_of(path) if not PLAIN.fullmatch(line))


def for_testing(*tables: dict[str, Any]) -> set[str]:
    """The wanted extras and groups. If none of them has pytest, the first that has it is added."""
    lists = [(name, json.dumps(items)) for table in tables for name, items in table.items()]
    with_runner = [name for name, text in lists if re.search(r'"pytest\b', text)]
    return WANTED if WANTED & set(with_runner) else WANTED | set(with_runner[:1])


def choose(manager: str, named: str) -> Iterator[str]:
    """The options that add the extras and groups for testing, and those that the check names."""
    manifest = read()
    extras = manifest.get("project", {}).get("optional-dependencies", {})
    groups = manifest.get("dependency-groups", {})
    if manager == "poetry":
        poetry = manifest.get("tool", {}).get("poetry", {})
        extras, groups = {**extras, **poetry.get("extras", {})}, poetry.get("group", {})
    wanted = for_testing(groups, extras) | set(re.split(r"[\s=]", named))
    extra, group = ("--extras", "--with") if manager == "poetry" else ("--extra", "--group")
    yield from (
        f"{extra}={it}" for it in sorted(extras) if it in wanted or "--all-extras" in wanted
    )
    yield from (f"{group}={it}" for it in groups if it in wanted or "--all-groups" in wanted)


def declared(manifest: dict[str, Any]) -> list[str]:
    """The dependencies in pyproject.toml, with its wanted extras and groups."""
    project, groups = manifest.get("project", {}), manifest.get("dependency-groups", {})
    extras = project.get("optional-dependencies", {})
    itself = re.sub(r"[-_.]+", "[-_.]+", project.get("name", "")) + r"\s*\[(.*?)\]"
    pending = list(project.get("dependencies", []))
    for name in sorted(for_testing(groups, extras)):
        pending += extras.pop(name, []) + groups.pop(name, [])
    found = []
    for item in pending:
        if isinstance(item, dict):
            pending += groups.pop(item["include-group"], [])
        elif own := re.match(itself, item, re.IGNORECASE):
            pending += [it for name in own[1].split(",") for it in extras.pop(name.strip(), [])]
        else:
            found.append(item)
    return found


def backend(manifest: dict[str, Any]) -> list[str]:
    """The packages that an editable install of a project needs for its build."""
    needed: list[str] = manifest.get("build-system", {}).get("requires", ["setuptools", "wheel"])
    return needed + (["editables"] if "hatchling" in str(needed) else [])


def backends() -> Iterator[str]:
    """The same for every folder that uv's lock file installs."""
    for package in read(Path("uv.lock")).get("package", []):
        if folder := package["source"].get("editable") or package["source"].get("directory"):
            yield from filter(PLAIN.fullmatch, backend(read(Path(folder, "pyproject.toml"))))


def pip(*words: str, must_pass: bool = True) -> bool:
    code = subprocess.call([".venv/bin/python", "-Im", "pip", *words])
    if code and must_pass:
        sys.exit(code)
    return code == 0


def install(own: Path) -> None:
    """Installs the dependencies with pip. An unapproved edit gets wheels from an index only."""
    manifest, is_unapproved = read(), os.environ.get("OCX2_EDITED") == "1"
    files = requirement_files()
    option = r"(-i|--(extra-)?index-url|--trusted-host|-f|--find-links|--no-index|--pre)\b"
    options = [line for path in files for line in lines_of(path) if re.match(option, line)]

    def fetch(lines: list[str], *words: str) -> None:
        if is_unapproved:
            lines = [line for line in lines if PLAIN.fullmatch(line)]
            words += ("--only-binary=:all:",)
        with tempfile.NamedTemporaryFile("w") as file:
            print(*options, *lines, sep="\n", file=file, flush=True)
            if lines:
                pip(*words, "-r", file.name)

    # An edit starts from the main branch's packages, so those that it drops must go.
    listed = declared(read()) + [line for path in files for line in lines_of(path)]
    names = {re.split(r"[^\w.-]", line)[0].lower() for line in listed if PLAIN.fullmatch(line)}
    note, wheels = own / "declared", str(own / "wheels")
    if note.exists() and (dropped := set(note.read_text().split()) - names - {"pip"}):
        pip("uninstall", "--yes", *dropped)
    note.write_text(" ".join(names))

    for path in files:
        if is_unapproved:
            fetch(list(lines_of(path)), "install")
        else:
            pip("install", "-r", str(path))
    fetch(declared(manifest), "install")

    # Without a build system the project may be an application, which cannot be installed.
    is_package = {"build-system", "project"} <= set(manifest) or Path("setup.py").exists()
    if not is_unapproved and (is_package or {"build-system", "project"} & set(manifest)):
        project = manifest.get("project", {"dynamic": ["optional-dependencies"]})
        extras = sorted(WANTED) if "optional-dependencies" in project.get("dynamic", []) else []
        target = f".[{','.join(extras)}]" if extras else "."
        if pip("install", "-e", target, must_pass=is_package):
            os.makedirs(wheels, exist_ok=True)
    # With these wheels, a later step can build the edited project without the network.
    if os.path.isdir(wheels):
        fetch(backend(manifest), "wheel", "--quiet", "--find-links", wheels, "--wheel-dir", wheels)


if sys.argv[1] == "install":
    install(Path(sys.argv[2]))
elif sys.argv[1] == "backends":
    print(*backends(), sep="\n")
elif sys.argv[1] == "risks":
    print(*risks(sys.argv[2]), sep="\n")
else:
    print(*choose(sys.argv[2], sys.argv[3]))
