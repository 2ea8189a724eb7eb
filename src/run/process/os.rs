//! The few things that need the operating system directly: shared memory and signals.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use memmap2::MmapRaw;

use crate::gpu::{Board, POSTS, Post};

/// The posts, in memory that two processes map.
struct Shared(MmapRaw);

impl AsRef<[Post]> for Shared {
    fn as_ref(&self) -> &[Post] {
        // SAFETY: the mapping is page-aligned and long enough, and a post is atomics for which any bits are valid.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), POSTS) }
    }
}

fn map(file: &File) -> io::Result<Board> {
    file.set_len((POSTS * size_of::<Post>()) as u64)?;
    Ok(Arc::new(Shared(MmapRaw::map_raw(file)?)))
}

/// A new board, and the file through which a worker shares it. It needs no writable folder.
pub fn new_board() -> io::Result<(File, Board)> {
    // SAFETY: the name ends in a zero.
    let descriptor = unsafe { libc::memfd_create(c"copycheck-board".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    map(&file).map(|board| (file, board))
}

/// The board that the supervisor passed as `descriptor`.
pub fn inherited_board(descriptor: RawFd) -> io::Result<Board> {
    // Only a memory file has seals, so a descriptor given by hand is refused before it is resized.
    // SAFETY: the call only asks about the descriptor.
    if unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open, and was passed on for this alone.
    map(&unsafe { File::from_raw_fd(descriptor) })
}

/// Has the command inherit `board`, and die with the thread that spawns it.
///
/// It ignores Ctrl-C and SIGTERM, which reach a whole process group: the supervisor decides when it ends.
pub fn tie(command: &mut Command, board: &File) {
    let descriptor = board.as_raw_fd();
    let prepare = move || {
        // SAFETY: these calls are safe between fork and exec, and take no pointers.
        let failed = unsafe {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            libc::signal(libc::SIGTERM, libc::SIG_IGN);
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            libc::fcntl(descriptor, libc::F_SETFD, 0) < 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

static BOARD: OnceLock<Board> = OnceLock::new();

extern "C" fn mark_crash(signal: libc::c_int) {
    if let (Some(board), Some(post)) = (BOARD.get(), Post::own()) {
        (**board).as_ref()[post].crashed.store(1, Relaxed);
    }
    // The handler stays until the mark is made, or a second crashing lane could end the process first.
    // SAFETY: both calls are safe in a handler, and the signal now ends the process as it would have.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Makes a thread that receives a fatal signal say so on its post.
pub fn mark_crashes(board: Board) {
    let _ = BOARD.set(board);
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE] {
        // SAFETY: all zeros are a valid `sigaction`, and the handler does only what a handler may.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = mark_crash as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// What `work` gives in a forked child; `None` if the child ends without an answer.
pub fn in_fork(work: impl FnOnce() -> u32) -> Option<u32> {
    let ((mut reader, mut writer), mut answer) = (io::pipe().ok()?, [0; 4]);
    // SAFETY: there is none to be had: what a forked child makes of the driver is the question. It
    // never returns into our code, and dies with the thread that forked it.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            let _ = writer.write_all(&work().to_le_bytes());
            exit_now();
        }
        drop(writer);
        let read = reader.read_exact(&mut answer);
        if child > 0 {
            libc::waitpid(child, std::ptr::null_mut(), 0);
        }
        read.ok().map(|()| u32::from_le_bytes(answer))
    }
}

/// Ends the process at once, without the exit handlers in which a broken driver could hang.
pub fn exit_now() -> ! {
    // SAFETY: nothing is left to flush.
    unsafe { libc::_exit(0) }
}
