# shellcheck shell=bash
# A browser driver, MCP's own clients, a tokenizer, and the checkers of the scripts.
node surfaces playwright-core @modelcontextprotocol/inspector@latest @modelcontextprotocol/conformance \
  gpt-tokenizer typescript@7.1.2 @types/node@26.6.12 oxlint@1.99.0
# Those clients need a newer Node than Debian's.
conda nodejs 'nodejs>=22'
conda nginx nginx
debian man-db zsh fonts-dejavu-core
