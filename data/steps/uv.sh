# shellcheck shell=sh disable=SC2154
provide uv
# The account may have no Python but the one that uv fetches.
is_edited || { uv venv --allow-existing && ln -sf "$(readlink -f .venv/bin/python)" "$own/python"; }
risks=$(read_manifests risks uv)
allow_only_known "$risks"
chosen=$(read_manifests choose uv "$named")
# shellcheck disable=SC2086 # Each word is an option.
set -- --all-packages $chosen
if is_unapproved; then
  if ! uv sync "$@" --no-install-local --no-build 2>"$own/log"; then
    cat "$own/log" >&2
    grep -qE 'no-build|source is disabled' "$own/log" || exit 1
    ask_a_person "A package has no wheel, so it must be built."
  fi
elif is_edited; then
  uv sync "$@" --no-install-local
else
  [ ! -e uv.lock ] || set -- "$@" --frozen
  uv sync "$@"
fi
add_named_tools uv pip install --no-build
# The step without the network builds with these. It cannot count on uv's cache, which keeps
# nothing from an index that forbids caching. If one is missing, that step will name it.
read_manifests backends | uv pip install --quiet --no-build --target "$own/backends" -r - || true
