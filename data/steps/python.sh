# shellcheck shell=sh disable=SC2154
# What uv, Poetry and pip share. `manifests` holds the text of python-manifests.py.
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_INPUT=1 PIP_RETRIES=2 PIP_PROGRESS_BAR=off

read_manifests() {
  for python in "$own/python" /usr/bin/python3 python3; do
    "$python" -Ic 'import tomllib' 2>/dev/null || "$python" -Ic 'import pip._vendor.tomli' 2>/dev/null || continue
    "$python" -Ic "$manifests" "$@"
    return
  done
  echo "python3: not found. Reading pyproject.toml needs version 3.11, or an older one with pip." >&2
  exit 127
}

# Installs a package manager that the sandbox lacks.
provide() {
  command -v "$1" >/dev/null && return
  need python3
  python3 -m venv "$own/manager"
  "$own/manager/bin/pip" install --quiet "$1"
  mkdir -p "$own/bin"
  ln -sf "$own/manager/bin/$1" "$own/bin/"
}

# A check may run a tool that the project does not declare. The arguments are a command that installs.
add_named_tools() {
  for tool in $(printf '%s\n' "$named" | grep -v '^-'); do
    [ -e ".venv/bin/$tool" ] || "$@" "$tool"
  done
}

# The main branch's environment is kept, because only wheels may be added for an agent's manifests:
# packages that had to be built, and those that setup.py names, could not be installed again.
keep_environment() { is_edited || { rm -rf "$own/venv" && cp -a --reflink=auto .venv "$own/venv"; }; }
restore_environment() { [ -e .venv ] || [ ! -d "$own/venv" ] || cp -a --reflink=auto "$own/venv" .venv; }
