# shellcheck shell=bash
debian vim python3-jsonschema
