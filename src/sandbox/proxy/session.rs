//! One client's port on the proxy.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    os::fd::AsFd,
    sync::Arc,
};

use anyhow::Result;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustix::{
    net::{Shutdown, listen, shutdown},
    process::Pid,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};

use super::{ApiRequest, Outage, Proxy, relay::Relay};
use crate::sandbox::{Endpoint, shared::Shared};

pub struct Session {
    endpoint: Endpoint,
    relay: Relay,
    _server: JoinSet<Result<()>>,
}

const BACKLOG: i32 = 1024;

impl Session {
    /// Binds a free loopback port and serves it on a task. During an outage the port refuses connections.
    pub(super) fn open(proxy: Proxy) -> Result<Self> {
        let socket = reserve_port()?;
        let mut endpoint = proxy.server.clone();
        endpoint.port = socket.local_addr()?.port();
        if !proxy.outage.borrow().is_on() {
            listen(&socket, BACKLOG)?;
        }
        let relay = Relay {
            proxy,
            requests: Shared::default(),
            victim: Shared::default(),
        };
        let mut server = JoinSet::new();
        server.spawn(serve(relay.clone(), socket));
        Ok(Self {
            endpoint,
            relay,
            _server: server,
        })
    }

    /// The address to give this session's client in place of the API server's.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<ApiRequest> {
        self.relay.requests.with(|requests| requests.clone())
    }

    /// Names the process group that the kill faults strike.
    pub(in crate::sandbox) fn aim_at(&self, group: Option<Pid>) {
        self.relay.victim.with(|victim| *victim = group);
    }
}

/// Binds a free port. It is then asked for by number, as only so does it stay ours when we stop listening.
fn reserve_port() -> io::Result<TcpSocket> {
    let bind = |address: SocketAddr| {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).map(|()| socket)
    };
    let finder = bind((Ipv4Addr::LOCALHOST, 0).into())?;
    bind(finder.local_addr()?)
}

/// Listens between outages. The socket is never closed and bound anew, since a child process that is just
/// starting holds a copy of it, and with that the port.
async fn serve(relay: Relay, socket: TcpSocket) -> Result<()> {
    let mut outage = relay.proxy.outage.subscribe();
    loop {
        let current = *outage.borrow_and_update();
        match current {
            _ if !current.is_on() => {
                listen(&socket, BACKLOG)?;
                let listener = TcpListener::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
                tokio::select! {
                    failure = accept(&relay, &listener) => return failure,
                    () = async { drop(outage.wait_for(Outage::is_on).await) } => {}
                }
            }
            Outage::Until(end) => {
                stop_listening(&socket);
                let _ = tokio::time::timeout_at(end, outage.changed()).await;
            }
            _ => {
                stop_listening(&socket);
                outage.changed().await?;
            }
        }
    }
}

/// Connections are then refused. It fails only if the socket was not listening.
fn stop_listening(socket: &TcpSocket) {
    let _ = shutdown(socket, Shutdown::Read);
}

/// Dropping this ends every connection that it has accepted.
async fn accept(relay: &Relay, listener: &TcpListener) -> Result<()> {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                connections.spawn(converse(relay.clone(), accepted?.0));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn converse(relay: Relay, stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    // TLS and HTTP take the stream, so a reset needs a second handle on the socket.
    let socket = Arc::new(TcpStream::from_std(
        stream.as_fd().try_clone_to_owned()?.into(),
    )?);
    let stream = relay.proxy.acceptor.accept(stream).await?;
    let service = service_fn(|request| {
        let relay = relay.clone();
        let socket = socket.clone();
        async move {
            let answer = relay.answer(request).await;
            answer.inspect_err(|_| drop(socket.set_zero_linger()))
        }
    });
    Ok(http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

impl Proxy {
    /// Listens on a free port until the session is dropped. Needs a Tokio runtime.
    pub fn open(&self) -> Result<Session> {
        // A closed port cannot tell who knocks, so having a client during an outage counts as a strike.
        if self.outage.borrow().is_on() {
            self.faults.with(|faults| {
                for armed in faults {
                    armed.has_struck |= armed.fault.needs_no_request();
                }
            });
        }
        Session::open(self.clone())
    }
}
