# shellcheck shell=bash
# For systemd-analyze, which reads the unit that `up --systemd` writes.
debian systemd
