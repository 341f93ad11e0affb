# shellcheck shell=sh disable=SC2154
need npm
if is_edited; then
  [ -e package-lock.json ] || [ -e npm-shrinkwrap.json ] || set -- --no-package-lock
  # Before version 11, npm runs a linked folder's `prepare` script in spite of `--ignore-scripts`.
  fetch npm install --ignore-scripts --script-shell=/bin/true "$@"
else
  npm install --no-save
fi
