# shellcheck shell=sh disable=SC2154
provide yarn yarn "$(pinned yarn | grep . || echo 1)"
if is_edited; then set -- --ignore-scripts; else set -- --pure-lockfile; fi
fetch yarn install --non-interactive "$@"
