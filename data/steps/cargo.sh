# shellcheck shell=sh disable=SC2154
need cargo
cargo fetch
