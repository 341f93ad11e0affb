//! The seccomp filter: system calls that a build never needs.
//!
//! It is written out because it needs what filter compilers lack: a range test, to close the x32 numbering of every
//! call, and more than one error code. Tracing stays open, for debuggers and sanitizers; it reaches only the sandbox.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long,
    sock_filter,
};

use crate::error::{Error, Result};
use crate::os::checked;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
const X32_CALLS: u32 = 0x4000_0000;

const FORBIDDEN: &[c_long] = &[
    // Mounts and namespaces.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    // Keyrings, which no namespace hides.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Calls that expose much of the kernel.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_fanotify_init,
    // Calls that administer the machine.
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
    libc::SYS_syslog,
];

/// Calls whose arguments a filter cannot see. Programs fall back to older calls when these seem to be missing.
const HIDDEN: &[c_long] = &[
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

/// The socket families that are allowed. The others include AF_VSOCK, which reaches a virtual
/// machine's host from any network namespace.
const SOCKET_FAMILIES: &[i32] = &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6];

const ALLOW: sock_filter = verdict(libc::SECCOMP_RET_ALLOW);

pub(crate) fn apply() -> Result<()> {
    let mut steps = program();
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: `filter` points at `len` instructions, which the kernel copies during the call.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &filter) };
    checked(result).map(drop).map_err(|cause| {
        let message = format!("cannot apply the seccomp filter: {cause}");
        Error::new(message, "Use a kernel with CONFIG_SECCOMP_FILTER.")
    })
}

fn program() -> Vec<sock_filter> {
    let (forbid, hide) = (fail(libc::EPERM), fail(libc::ENOSYS));
    let (number, architecture, argument) = (load(0), load(4), |index: u32| load(16 + 8 * index));
    let is = |value: u32, then: &[sock_filter]| when(BPF_JEQ, value, then);

    let no_user_namespace =
        [&[argument(0)], &*when(BPF_JSET, libc::CLONE_NEWUSER as u32, &[forbid]), &[ALLOW]]
            .concat();
    // The kernel reads only the low half of an ioctl's request, and so does this filter.
    let mut no_typing = vec![argument(1)];
    for request in [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD] {
        no_typing.extend(is(request as u32, &[forbid]));
    }
    no_typing.push(ALLOW);
    let mut usual_sockets = vec![argument(0)];
    usual_sockets.extend(SOCKET_FAMILIES.iter().flat_map(|family| is(*family as u32, &[ALLOW])));
    // Listing network interfaces takes a routing socket.
    let routing = [vec![argument(2)], is(libc::NETLINK_ROUTE as u32, &[ALLOW])].concat();
    usual_sockets.extend(is(libc::AF_NETLINK as u32, &routing));
    usual_sockets.push(fail(libc::EAFNOSUPPORT));

    let mut native = vec![number];
    native.extend(when(BPF_JGE, X32_CALLS, &[hide]));
    native.extend(is(libc::SYS_ioctl as u32, &no_typing));
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        native.extend(is(call as u32, &no_user_namespace));
    }
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        native.extend(is(call as u32, &usual_sockets));
    }
    native.extend(HIDDEN.iter().flat_map(|call| is(*call as u32, &[hide])));
    native.extend(FORBIDDEN.iter().flat_map(|call| is(*call as u32, &[forbid])));
    native.push(ALLOW);
    [vec![architecture], is(ARCHITECTURE, &native), vec![verdict(libc::SECCOMP_RET_KILL_PROCESS)]]
        .concat()
}

/// Runs `then` if the loaded word passes the test, and otherwise skips it.
fn when(test: u32, value: u32, then: &[sock_filter]) -> Vec<sock_filter> {
    let skip = u8::try_from(then.len()).expect("the filter's blocks are short");
    [&[sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: 0, jf: skip, k: value }], then]
        .concat()
}

const fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

const fn fail(error: i32) -> sock_filter {
    verdict(libc::SECCOMP_RET_ERRNO | error as u32)
}

const fn verdict(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}
