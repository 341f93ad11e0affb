# shellcheck shell=sh disable=SC2154
# What the steps of every recipe share. These variables are set before it:
#   top, folder  the top of the tree, and the project's folder in it, where the step starts
#   own          the folder in HOME for this project's tools and notes
#   optional     not empty for a side folder that the check does not name
#   named        what the recipe's `from_check` found in the check
mkdir -p "$own"

# Whether the manifests are an agent's, and whether no person has approved them.
is_edited() { [ -n "${OCX2_EDITED:-}" ]; }
is_unapproved() { [ "${OCX2_EDITED:-}" = 1 ]; }

# Ends the step if a program is missing. An optional project is passed over.
need() {
  command -v "$1" >/dev/null && return
  echo "$1: not found. This project needs it: install it, then run 'ocx2 up' again." >&2
  [ -z "$optional" ] || { touch "$own/passed-over" && exit; }
  exit 127
}

ask_a_person() {
  printf 'A person must approve this, since fetching it could run code with the network:\n%s\n' "$1" >&2
  exit 77
}

# Takes the lines of the manifests that can make a tool run code. The main branch's lines are
# remembered, and an agent's manifests may have no others.
allow_only_known() {
  is_unapproved || { printf '%s\n' "$1" >"$own/known" && return; }
  touch "$own/known"
  new=$(printf '%s\n' "$1" | grep -avxFf "$own/known" | grep -a .) || return 0
  if printf '%s\n' "$new" | grep -a ' cannot be read: ' >&2; then exit 1; fi
  ask_a_person "$new"
}
