# shellcheck shell=bash
debian socat openssl
