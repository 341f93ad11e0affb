# shellcheck shell=sh disable=SC2154
need python3
export PIP_NO_CACHE_DIR=1
risks=$(read_manifests risks pip)
allow_only_known "$risks"
restore_environment
[ -e .venv/bin/python ] || python3 -m venv .venv
read_manifests install "$own"
add_named_tools .venv/bin/pip install --only-binary=:all:
keep_environment
