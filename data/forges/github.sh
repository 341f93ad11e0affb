# shellcheck shell=sh
# GitHub and GitHub Enterprise Server, through `gh`. docs/forges.md says what each operation prints.
set -eu
export GH_NO_UPDATE_NOTIFIER=1 GH_PROMPT_DISABLED=1
[ -z "$OCX2_TOKEN" ] || export GH_TOKEN="$OCX2_TOKEN" GH_ENTERPRISE_TOKEN="$OCX2_TOKEN"

ask() {
  { said=$(gh api --hostname "$OCX2_HOST" "$@" 2>&1 >&3); } 3>&1 && return
  printf '%s\n' "$said" >&2
  case $said in *'rate limit'* | *'HTTP 429'*) exit 75 ;; *) exit 1 ;; esac
}

api() {
  path=$1 && shift
  ask "repos/$OCX2_REPOSITORY/$path" "$@"
}

# list PATH FILTER [OPTION...]
list() {
  path=$1 filter=$2 && shift 2
  api "$path" --method GET --paginate -f per_page=100 --jq "$filter" "$@"
}

# The list of issues holds the pull requests too.
issue='.[] | select(.pull_request | not) |
  {number, title, body, state, url: .html_url, author: {login: .user.login}, labels: [.labels[] | {name: (.name? // .)}]}'
comment='.[] | {id: .node_id, number: (.issue_url | split("/") | last | tonumber), author: .user.login, body}'
request='{number, url: .html_url, open: (.state == "open"), conflicts: (.mergeable == false),
  merged: (if .merged_at then .merge_commit_sha else null end)}'
# Only the GraphQL API says who last edited an issue's text.
# shellcheck disable=SC2016
edits='query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    lastEditedAt editor { login }
    timelineItems(last: 1, itemTypes: [RENAMED_TITLE_EVENT]) {
      nodes { ... on RenamedTitleEvent { createdAt actor { login } } } } } } }'

case $1 in
  issues) list issues "$issue" -f state=all -f direction=asc ;;
  all-comments) list issues/comments "$comment" ;;
  labelled) list issues "$issue" -f state=open -f direction=asc -f "labels=$2" ;;
  labellings) list "issues/$2/events" '.[] | select(.event == "labeled") | {author: .actor.login, label: .label.name, at: .created_at}' ;;
  edits)
    ask graphql -f "query=$edits" -f "owner=${OCX2_REPOSITORY%%/*}" -f "name=${OCX2_REPOSITORY#*/}" -F "number=$2" \
      --jq '.data.repository.issue | {author: .editor.login, at: .lastEditedAt},
        (.timelineItems.nodes[] | {author: .actor.login, at: .createdAt}) | select(.at)'
    ;;
  comments) list "issues/$2/comments" "$comment" ;;
  find) list pulls ".[] | $request" -f state=open -f "head=${OCX2_REPOSITORY%%/*}:$2" ;;
  open) api pulls --method POST -f "head=$2" -f "base=$3" -f "title=$4" -f "body=$5" --jq "$request" ;;
  request) api "pulls/$2" --jq "$request" ;;
  reviews)
    list "pulls/$2/reviews" '.[] | select(.state == "CHANGES_REQUESTED" or .state == "COMMENTED") |
      {id: .node_id, author: .user.login, body}'
    list "pulls/$2/comments" '.[] |
      {id: .node_id, author: .user.login, body, path, line: (.line // .original_line), context: .diff_hunk}'
    ;;
  failures)
    list "commits/$2/check-runs" '.check_runs[] | select(.conclusion == "failure" or .conclusion == "timed_out") |
      {id: .node_id, name, text: ([.output.title, .output.summary, .output.text | values] | join("\n")),
       log: (if .app.slug == "github-actions" then .id | tostring else null end)}'
    list "commits/$2/status" '.statuses[] | select(.state == "failure" or .state == "error") |
      {id: .node_id, name: .context, text: .description}'
    ;;
  log)
    file=$(mktemp)
    trap 'rm -f "$file"' EXIT
    # A log holds terminal colours, which later releases of `gh` pass on only when asked to.
    colours=$(gh api --help | grep -o -m 1 -e --allow-escape-sequences || true)
    api "actions/jobs/$2/logs" ${colours:+"$colours"} >"$file"
    tail -c 65536 "$file"
    ;;
  *) echo "there is no operation $1" >&2 && exit 2 ;;
esac
