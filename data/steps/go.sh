# shellcheck shell=sh disable=SC2154
need go
[ ! -e vendor/modules.txt ] || exit 0
if is_unapproved; then export GOVCS='*:off'; fi
# With `all`, Go also writes the sums of new modules into go.sum.
if is_edited; then set -- all; fi
go mod download -modcacherw "$@"
