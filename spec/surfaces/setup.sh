# shellcheck shell=bash
node surfaces playwright-core @modelcontextprotocol/inspector @modelcontextprotocol/conformance gpt-tokenizer typescript @types/node oxlint
debian man-db zsh fonts-dejavu-core
