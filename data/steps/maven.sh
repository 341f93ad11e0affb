# shellcheck shell=sh disable=SC2154
if [ -x mvnw ]; then maven=./mvnw; else need mvn && maven=mvn; fi
# Plugins and extensions are programs, and a parent or a module can bring more of them.
risks=$(find . -name target -prune -o -type f -name pom.xml -print | while read -r pom; do
  tr -d ' \t\r\n\0' <"$pom" | grep -aoE '<([^<>]*:)?build[/>].*build>|<!DOCTYPE.*|<parent>.*</parent>' | sed "s|^|$pom |"
done)
allow_only_known "$risks"
# Maven reads no proxy from the usual variables.
set -- --batch-mode --no-transfer-progress
if [ -n "${https_proxy:-}" ]; then
  address=${https_proxy##*/}
  for scheme in http https; do set -- "$@" "-D$scheme.proxyHost=${address%:*}" "-D$scheme.proxyPort=${address#*:}"; done
  set -- "$@" -Dhttp.nonProxyHosts= -Daether.connector.http.useSystemProperties=true
fi
is_edited && exec "$maven" "$@" dependency:resolve
# Plugins fetch more as they run, so only a build finds all that is needed. Its tests are cut short,
# and it may fail, since mending it may be the task.
"$maven" "$@" --fail-never -Dsurefire.timeout=1 -Dmaven.test.failure.ignore package 2>&1 | tee "$own/log"
! grep -qE 'ERROR.*(Could not (transfer|resolve)|could not be resolved|could not read)' "$own/log" || exit 1
find . -type d -path '*/target/surefire-reports' -prune -exec rm -r {} +
"$maven" "$@" --fail-never --quiet clean >/dev/null 2>&1 || true
