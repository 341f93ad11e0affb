# shellcheck shell=bash
# ssh-keygen signs the commits of the generated history.
debian git openssh-client
conda gh gh
