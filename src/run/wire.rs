//! Messages between the processes of a run: a length, then JSON.
//!
//! Reading is never buffered, so that one process can leave the next message for another.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for the longest command line that Linux allows by default, with its quoting.
const LONGEST: usize = 4 << 20;

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(message)?;
    ensure!(json.len() <= LONGEST, "the message is over {} MB", LONGEST >> 20);
    Ok(socket.write_all(&[&(json.len() as u32).to_be_bytes()[..], &json].concat())?)
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    ensure!(length <= LONGEST, "the message is over {} MB", LONGEST >> 20);
    let mut json = vec![0; length];
    socket.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// Hands over where standard output and standard error go.
pub fn send_outputs(socket: &UnixStream, outputs: [BorrowedFd; 2]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&outputs));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_outputs(socket: &UnixStream) -> Result<[OwnedFd; 2]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let outputs: Vec<_> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    outputs.try_into().map_err(|_| anyhow!("the run's output was not handed over"))
}

pub fn connect(socket: impl AsRef<Path>) -> Result<UnixStream> {
    let socket = socket.as_ref();
    UnixStream::connect(socket).with_context(|| {
        format!(
            "cannot reach the launcher at {}\nit needs a running systemd, and: provision apply",
            socket.display()
        )
    })
}

/// The connection that systemd accepted for this process.
pub fn accepted() -> Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Blocks until the other side has gone or has said its last. It reads nothing.
pub fn wait_for_hangup(socket: &UnixStream) {
    let mut watched = [PollFd::new(socket, PollFlags::RDHUP)];
    while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
}
