# shellcheck shell=sh disable=SC2154
provide poetry
risks=$(read_manifests risks poetry)
allow_only_known "$risks"
chosen=$(read_manifests choose poetry "$named")
restore_environment
if is_unapproved; then export POETRY_INSTALLER_ONLY_BINARY=:all:; fi
# Before version 2, Poetry raises every version unless it is told not to.
case $(poetry --version) in
  *'version 1.'*) keep=--no-update && set -- install --sync ;;
  *) keep= && set -- sync ;;
esac
poetry check --lock >/dev/null 2>&1 || poetry lock $keep
# Syncing would remove the folders' packages, and installing them would run their code.
if is_unapproved && grep -q '^type = "directory"' poetry.lock; then set -- install --no-directory; fi
# shellcheck disable=SC2086 # Each word is an option.
poetry "$@" --no-root $chosen
add_named_tools poetry run python -Im pip install --only-binary=:all:
keep_environment
# An application often has no package of its own to install.
is_edited || ! poetry install --only-root || touch "$own/has-package"
