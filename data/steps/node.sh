# shellcheck shell=sh disable=SC2034,SC2154
# What npm, pnpm and Yarn share.
grep -qE 'ependencies"|"workspaces"|"scripts"' package.json || optional=yes
need node
export CI=true HUSKY=0 SKIP_INSTALL_SIMPLE_GIT_HOOKS=1 COREPACK_ENABLE_AUTO_PIN=0
export npm_config_update_notifier=false npm_config_audit=false npm_config_fund=false
export npm_config_fetch_retry_mintimeout=500 npm_config_fetch_retry_maxtimeout=2000

# A manifest can name another package manager, a plugin of it, or a script that makes a package.
risks=$(find . -name node_modules -prune -o -type f \( -name package.json -o -name yarn.lock \) -exec node -e '
  for (const path of process.argv.slice(1)) {
    let text = fs.readFileSync(path, "utf8").trim();
    try {
      const { packageManager, devEngines, pnpm, scripts, ...rest } = JSON.parse(text);
      const chosen = [packageManager, devEngines, pnpm?.configDependencies, pnpm?.executionEnv];
      for (const it of chosen.filter(Boolean)) console.log(path, JSON.stringify(it));
      text = JSON.stringify([rest, pnpm]);
    } catch { }
    for (const it of text.match(/(exec:|\\[xuU\r\n])[^"\n]*/g) ?? []) console.log(path, JSON.stringify(it));
  }' {} +)
allow_only_known "$risks"

# Gives the version of a package manager that `packageManager` names.
pinned() { tr -d ' \t\r\n' <package.json | sed -n "s/.*\"packageManager\":\"$1@\\([0-9][^\"+]*\\).*/\\1/p"; }

# provide PROGRAM PACKAGE VERSION: installs a package manager, unless that version is at hand.
provide() {
  PATH=$own/node_modules/.bin:$PATH
  case $("$1" --version 2>/dev/null) in "$3" | "$3".*) return ;; esac
  need npm
  registry=$(npm config get registry --no-workspaces)
  (cd "$own" && npm install --prefix . --registry "$registry" "$2@$3")
}

# Runs a command that fetches. The tools build a dependency from git even with scripts turned off,
# so an agent's manifests get no git.
fetch() {
  is_unapproved || { "$@"; return; }
  stand_in=$(mktemp -d)
  printf '#!/bin/sh\necho git "$@" >>%s/calls; exit 1\n' "$stand_in" >"$stand_in/git"
  chmod +x "$stand_in/git"
  PATH=$stand_in:$PATH "$@" && return
  grep -sE ' (clone|fetch|ls-remote|archive) ' "$stand_in/calls" >"$stand_in/wanted" || exit 1
  ask_a_person "$(sort -u "$stand_in/wanted")"
}
