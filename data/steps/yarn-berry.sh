# shellcheck shell=sh disable=SC2154
case $(grep -sA1 '^__metadata' yarn.lock | tr -dc 0-9) in 4) version=2 ;; 5 | 6) version=3 ;; *) version=4 ;; esac
version=$(pinned yarn | grep . || echo "$version")
# Any Yarn hands over to the one that the project has checked in.
if ! grep -qs '^yarnPath:' .yarnrc.yml; then
  provide yarn @yarnpkg/cli-dist "$version"
elif ! yarn --version >/dev/null 2>&1; then
  provide yarn yarn 1
fi
# This Yarn reads no proxy from the usual variables.
[ -z "${https_proxy:-}" ] || export YARN_HTTP_PROXY="$https_proxy" YARN_HTTPS_PROXY="$https_proxy"
export YARN_ENABLE_IMMUTABLE_INSTALLS=false
if is_edited; then
  case $(yarn --version) in 2.*) set -- --skip-builds ;; *) set -- --mode=skip-build ;; esac
fi
fetch yarn install "$@"
