# shellcheck shell=sh disable=SC2154
need python3
export PIP_NO_CACHE_DIR=1
risks=$(read_manifests risks pip)
allow_only_known "$risks"
restore_environment
[ -e .venv/bin/python ] || python3 -m venv .venv
read_manifests install "$own"
# A check may run a tool that the project does not declare.
for tool in $named; do
  [ -e ".venv/bin/$tool" ] || .venv/bin/pip install --only-binary=:all: "$tool"
done
keep_environment
