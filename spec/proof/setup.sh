# shellcheck shell=bash
debian faketime
