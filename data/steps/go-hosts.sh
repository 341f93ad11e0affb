# shellcheck shell=sh
# Prints the module proxies and the checksum database.
go env GOPROXY | tr ',|' '\n' | grep -E '^https?://' || true
go env GOSUMDB | sed -n '/^off$/d; s|.* ||; s|+.*||; s|^https://||; s|^|https://|p'
