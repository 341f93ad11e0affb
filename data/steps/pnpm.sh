# shellcheck shell=sh disable=SC2154
case $(grep -sm1 '^lockfileVersion' pnpm-lock.yaml | tr -dc 0-9) in 5*) version=7 ;; 6*) version=8 ;; *) version=10 ;; esac
version=$(pinned pnpm | grep . || echo "$version")
provide pnpm pnpm "$version"
if is_edited; then set -- --ignore-scripts; fi
fetch pnpm install --no-frozen-lockfile "$@"
