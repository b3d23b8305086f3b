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
use rustix::process::Pid;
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

/// A port that is bound but not listening refuses connections, and stays ours.
enum Port {
    Open(TcpListener),
    Closed(TcpSocket),
}

impl Session {
    /// Binds a free loopback port and serves it on a task. During an outage the port refuses connections.
    pub(super) fn open(proxy: Proxy) -> Result<Self> {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let mut endpoint = proxy.server.clone();
        endpoint.port = address.port();
        let refusing = proxy.outage.borrow().is_on();
        let port = if refusing {
            Port::Closed(socket)
        } else {
            Port::Open(socket.listen(1024)?)
        };
        let relay = Relay {
            proxy,
            requests: Shared::default(),
            victim: Shared::default(),
        };
        let mut server = JoinSet::new();
        server.spawn(serve(relay.clone(), port, address));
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

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn serve(relay: Relay, mut port: Port, address: SocketAddr) -> Result<()> {
    let mut outage = relay.proxy.outage.subscribe();
    loop {
        port = match port {
            Port::Open(listener) => {
                let mut connections = JoinSet::new();
                loop {
                    tokio::select! {
                        accepted = listener.accept() => {
                            connections.spawn(converse(relay.clone(), accepted?.0));
                        }
                        Some(_) = connections.join_next() => {}
                        () = async { drop(outage.wait_for(Outage::is_on).await) } => break,
                    }
                }
                drop(listener);
                Port::Closed(bind(address)?)
            }
            Port::Closed(socket) => {
                let current = *outage.borrow_and_update();
                match current {
                    _ if !current.is_on() => Port::Open(socket.listen(1024)?),
                    Outage::Until(end) => {
                        let _ = tokio::time::timeout_at(end, outage.changed()).await;
                        Port::Closed(socket)
                    }
                    _ => {
                        outage.changed().await?;
                        Port::Closed(socket)
                    }
                }
            }
        };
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
