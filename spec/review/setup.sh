# shellcheck shell=bash
# The ten tickets' project is in Python.
debian python3
