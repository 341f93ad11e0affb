# shellcheck shell=bash
# The servers that a project's own tests start.
debian python3 curl postgresql
