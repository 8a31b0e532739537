//! The system calls that commands may not make, as classic BPF.
//!
//! `seccompiler` would give a filter one action only, and these need several.

use libc::{EACCES, ENOSYS, EPERM, c_int, c_long};

/// `AUDIT_ARCH_*`. All three are little-endian, and have 64 bits.
pub const ARCHITECTURE: Option<u32> = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => Some(0xc000_003e),
    b"aarch64" if cfg!(target_endian = "little") => Some(0xc000_00b7),
    b"riscv64" => Some(0xc000_00f3),
    _ => None,
};

/// Ways round the other rules, or to what the user has in the kernel.
const NEVER: [c_long; 9] = [
    libc::SYS_add_key,
    libc::SYS_bpf,
    libc::SYS_keyctl,
    libc::SYS_open_by_handle_at,
    libc::SYS_perf_event_open,
    libc::SYS_request_key,
    libc::SYS_setns,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];
/// A filter can't see what these are asked to do. Programs do without them.
const OPAQUE: [c_long; 4] = [
    libc::SYS_clone3,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_io_uring_setup,
];
const IPC: [c_long; 13] = [
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];
const METADATA: [c_long; 14] = [
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_fremovexattr,
    libc::SYS_fsetxattr,
    libc::SYS_lremovexattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_setxattr,
    FCHMODAT2,
    463, // setxattrat
    466, // removexattrat
    469, // file_setattr
];
const FCHMODAT2: c_long = 452;
#[cfg(target_arch = "x86_64")]
const OLD_METADATA: [c_long; 3] = [libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA: [c_long; 0] = [];

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;
/// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGS: u32 = 16;
const X32: u32 = 0x4000_0000;
const SOCKET_KIND: u32 = 0xf;
const INTERNET: [c_int; 2] = [libc::AF_INET, libc::AF_INET6];

/// A test of one argument's low 32 bits.
#[derive(Clone, Copy)]
struct Test {
    arg: u32,
    mask: u32,
    value: u32,
    is_equal: bool,
}

fn is(arg: u32, value: c_int) -> Test {
    Test { arg, mask: u32::MAX, value: value as u32, is_equal: true }
}

fn is_not(arg: u32, value: c_int) -> Test {
    Test { is_equal: false, ..is(arg, value) }
}

fn has(arg: u32, flag: c_int) -> Test {
    Test { mask: flag as u32, ..is(arg, flag) }
}

fn kind_is_not(kind: c_int) -> Test {
    Test { mask: SOCKET_KIND, ..is_not(1, kind) }
}

pub struct Filter(Vec<u8>);

impl Filter {
    fn new() -> Self {
        let mut filter = Self(Vec::new());
        filter.push(LOAD, ARCH, 0, 0);
        filter.push(IF_EQUAL, ARCHITECTURE.unwrap_or_default(), 1, 0);
        filter.push(RETURN, libc::SECCOMP_RET_KILL_PROCESS, 0, 0);
        filter.push(LOAD, NUMBER, 0, 0);
        filter.push(IF_AT_LEAST, X32, 0, 1);
        filter.push(RETURN, libc::SECCOMP_RET_ERRNO | ENOSYS as u32, 0, 0);
        filter
    }

    /// What every sandbox refuses.
    pub fn usual() -> Self {
        let mut filter = Self::new();
        filter.refuse_all(&NEVER, EPERM);
        filter.refuse_all(&OPAQUE, ENOSYS);
        // In a user namespace of its own, a command could rename what a mount protects.
        for call in [libc::SYS_clone, libc::SYS_unshare] {
            filter.refuse(call, &[has(0, libc::CLONE_NEWUSER)], EPERM);
        }
        for request in [libc::TIOCSTI, libc::TIOCLINUX] {
            filter.refuse(libc::SYS_ioctl, &[is(1, request as c_int)], EPERM);
        }
        filter.refuse(libc::SYS_prlimit64, &[is_not(0, 0)], EPERM);
        // Others, such as vsock, don't keep to a network namespace.
        let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            filter.refuse(call, &families.map(|it| is_not(0, it)), libc::EAFNOSUPPORT);
        }
        filter
    }

    /// Hands the making of internet sockets to whoever listens.
    pub fn handing_over_sockets() -> Self {
        let mut filter = Self::new();
        for family in INTERNET {
            filter.rule(libc::SYS_socket, &[is(0, family)], libc::SECCOMP_RET_USER_NOTIF);
        }
        filter
    }

    /// Pairs stay, but for datagram ones, which can send to any address.
    pub fn refuse_unix_sockets(&mut self) {
        self.refuse(libc::SYS_socket, &[is(0, libc::AF_UNIX)], EACCES);
        let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(kind_is_not);
        self.refuse(libc::SYS_socketpair, &connected, EACCES);
    }

    /// For a sandbox in the host's network and IPC namespaces.
    pub fn refuse_shared_channels(&mut self, but_tcp: bool) {
        self.refuse_all(&IPC, EPERM);
        let netlink = [is(0, libc::AF_NETLINK), is_not(2, libc::NETLINK_ROUTE)];
        self.refuse(libc::SYS_socket, &netlink, EACCES);
        for family in INTERNET.map(|family| is(0, family)) {
            let other_protocol = [family, is_not(2, 0), is_not(2, libc::IPPROTO_TCP)];
            self.refuse(libc::SYS_socket, &other_protocol, libc::EPROTONOSUPPORT);
            self.refuse(libc::SYS_socket, &[family, kind_is_not(libc::SOCK_STREAM)], EACCES);
            if !but_tcp {
                self.refuse(libc::SYS_socket, &[family], EACCES);
            }
        }
        // It connects without `connect`, which is all that older Landlock checks.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            self.refuse(call, &[has(flags, libc::MSG_FASTOPEN)], libc::EOPNOTSUPP);
        }
    }

    /// Landlock does not look at changes of mode, owner or attributes.
    pub fn refuse_metadata(&mut self) {
        self.refuse_all(&METADATA, EPERM);
        self.refuse_all(&OLD_METADATA, EPERM);
    }

    pub fn refuse_setuid_bit(&mut self) {
        let calls = [(libc::SYS_fchmod, 1), (libc::SYS_fchmodat, 2), (FCHMODAT2, 2)];
        for (call, mode) in calls.into_iter().chain(OLD_METADATA.first().map(|chmod| (*chmod, 1))) {
            self.refuse(call, &[has(mode, libc::S_ISUID as c_int)], EPERM);
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.push(RETURN, libc::SECCOMP_RET_ALLOW, 0, 0);
        self.0
    }

    fn refuse_all(&mut self, calls: &[c_long], errno: c_int) {
        calls.iter().for_each(|call| self.refuse(*call, &[], errno));
    }

    fn refuse(&mut self, call: c_long, tests: &[Test], errno: c_int) {
        self.rule(call, tests, libc::SECCOMP_RET_ERRNO | errno as u32);
    }

    /// Takes `action` if it is this call and every test holds. Between rules, the accumulator has
    /// the call's number.
    fn rule(&mut self, call: c_long, tests: &[Test], action: u32) {
        let mut past_action = 3 * tests.len() as u8 + 1;
        self.push(IF_EQUAL, call as u32, 0, past_action);
        for test in tests {
            past_action -= 3;
            self.push(LOAD, ARGS + 8 * test.arg, 0, 0);
            self.push(AND, test.mask, 0, 0);
            let (equal, unequal) = if test.is_equal { (0, past_action) } else { (past_action, 0) };
            self.push(IF_EQUAL, test.value, equal, unequal);
        }
        self.push(RETURN, action, 0, 0);
        if !tests.is_empty() {
            self.push(LOAD, NUMBER, 0, 0);
        }
    }

    /// `struct sock_filter`. A jump counts the instructions that it skips.
    fn push(&mut self, code: u16, operand: u32, if_true: u8, if_false: u8) {
        self.0.extend(code.to_ne_bytes());
        self.0.extend([if_true, if_false]);
        self.0.extend(operand.to_ne_bytes());
    }
}
