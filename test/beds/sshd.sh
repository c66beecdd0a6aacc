# shellcheck shell=bash
# Real ssh logins inside a bed, whose /run is its own.

# Puts an ssh first in PATH that needs no options, and sets SSH_BOX_CONFIG to its configuration.
configure_ssh() {
    local state=/run/bed
    local variables=("\"HOME=$HOME\"" "\"TEST_MARK=${TEST_MARK:-}\"" "PATH=$state/bin:/usr/bin:/bin"
        ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"})
    export SSH_BOX_CONFIG=$state/ssh_config
    mkdir /run/sshd "$state/bin"
    ssh-keygen -q -t ed25519 -N '' -f $state/host
    ssh-keygen -q -t ed25519 -N '' -f $state/user
    echo "* $(<$state/host.pub)" >$state/known
    printf '%s\n' "HostKey $state/host" "AuthorizedKeysFile $state/user.pub" "PidFile none" \
        "PasswordAuthentication no" "KbdInteractiveAuthentication no" \
        "SetEnv ${variables[*]}" >$state/sshd_config
    printf '%s\n' "IdentityFile $state/user" "IdentitiesOnly yes" "IdentityAgent none" \
        "UserKnownHostsFile $state/known" "BatchMode yes" "KexAlgorithms curve25519-sha256" \
        >"$SSH_BOX_CONFIG"
    printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$SSH_BOX_CONFIG" >$state/bin/ssh
    chmod +x $state/bin/ssh
    PATH=$state/bin:$PATH
}

# sshd_command HOST: prints the shell command that starts its sshd.
sshd_command() { echo "$(command -v sshd) -f /run/bed/sshd_config -E /run/bed/$1.log"; }
