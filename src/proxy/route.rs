//! Where the proxy listens, and where each listener leads.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket};

use anyhow::{Context, Result, anyhow, bail};

use crate::wire::address::host_and_port;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub listen: SocketAddr,
    host: String,
    port: u16,
    /// Whether packets that name the upstream's host are rewritten to name the listener.
    rewrites: bool,
}

#[derive(Debug)]
pub struct Listener {
    pub(super) socket: TcpListener,
    pub route: Route,
}

impl Route {
    /// `listen` may be a bare port, which means loopback. Either may leave the port out, which means 43594.
    pub fn new(listen: &str, upstream: &str) -> Result<Self> {
        let (listen_host, listen_port) = host_and_port(listen)?;
        let found = resolve(listen_host, listen_port)?;
        let listen = found
            .iter()
            .find(|address| address.is_ipv4())
            .unwrap_or(&found[0]);
        let (host, port) = host_and_port(upstream)?;
        Ok(Self {
            listen: *listen,
            host: host.to_owned(),
            port,
            rewrites: false,
        })
    }

    /// From `LISTEN=UPSTREAM`.
    pub fn rewriting(text: &str) -> Result<Self> {
        let example = || {
            format!(
                "`{text}` is not a route. Write LISTEN=UPSTREAM, as in 127.0.0.2:43594=world1.example:43594"
            )
        };
        let (listen, upstream) = text.split_once('=').with_context(example)?;
        Ok(Self {
            rewrites: true,
            ..Self::new(listen, upstream)?
        })
    }

    pub fn upstream(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    pub(super) fn rewritten_host(&self) -> Option<&str> {
        self.rewrites.then_some(&self.host)
    }

    /// Opens every route's listener, or none.
    pub fn listen(routes: Vec<Route>) -> Result<Vec<Listener>> {
        for route in &routes {
            let targets = resolve(&route.host, route.port)?;
            if let Some(own) = routes
                .iter()
                .find(|own| targets.iter().any(|&target| reaches(target, own.listen)))
            {
                bail!(
                    "the upstream {} leads back to the proxy's own listener {}. {}",
                    route.upstream(),
                    own.listen,
                    own.both_fixes()
                );
            }
        }
        routes.into_iter().map(Route::bind).collect()
    }

    fn bind(mut self) -> Result<Listener> {
        let listen = self.listen;
        let socket = TcpListener::bind(listen).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                anyhow!("{listen} is in use, most likely by the server itself. {}", self.both_fixes())
            }
            ErrorKind::AddrNotAvailable => anyhow!(
                "cannot listen on {listen}, which is not an address of this computer. Use 127.0.0.1, or add an alias"
            ),
            ErrorKind::PermissionDenied => {
                anyhow!("not allowed to listen on {listen}. Choose another port with --listen")
            }
            _ => anyhow!(error).context(format!("cannot listen on {listen}")),
        })?;
        socket.set_nonblocking(true)?;
        // The default backlog turns players away when thousands connect at once.
        socket2::SockRef::from(&socket).listen(4096)?;
        self.listen = socket.local_addr()?;
        Ok(Listener {
            socket,
            route: self,
        })
    }

    fn both_fixes(&self) -> String {
        let ip = self.listen.ip();
        let port = self.listen.port();
        let host = &self.host;
        let other = SocketAddr::new(ip, port.wrapping_add(1));
        let spare = other.port();
        format!(
            "Do one of these:\n  move the server to port {spare}, and run with   --upstream {host}:{spare}\n  \
             point the client at port {spare}, and run with  --listen {other} --upstream {host}:{port}"
        )
    }
}

impl Listener {
    /// The hosts that lead a client here, as they are or once rewritten.
    pub(super) fn hosts_in_path(&self) -> Vec<String> {
        let ip = self.route.listen.ip();
        let loopback = (ip.is_unspecified() || ip == Ipv4Addr::LOCALHOST)
            .then_some(["localhost", "127.0.0.1"]);
        let names = loopback
            .into_iter()
            .flatten()
            .chain(self.route.rewritten_host());
        names.map(str::to_owned).chain([ip.to_string()]).collect()
    }
}

fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found: Vec<_> = (host, port)
        .to_socket_addrs()
        .into_iter()
        .flatten()
        .collect();
    if found.is_empty() {
        Err(anyhow!(
            "cannot find the host `{host}`. Check its spelling, or give its IP address"
        ))
    } else {
        Ok(found)
    }
}

/// An address is this computer's own if it can be bound.
fn reaches(target: SocketAddr, listen: SocketAddr) -> bool {
    let own = |ip: IpAddr| UdpSocket::bind((ip, 0)).is_ok() && (ip.is_ipv4() || listen.is_ipv6());
    let ip = target.ip().to_canonical();
    let ours = listen.ip();
    let same_host =
        ip == ours || ours.is_unspecified() && own(ip) || ip.is_unspecified() && ours.is_loopback();
    target.port() == listen.port() && same_host
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_may_leave_out_the_host_or_the_port() {
        let parsed = ["43595", " example.test ", "[::1]:1", "::1", ":2"]
            .map(|text| host_and_port(text).unwrap());
        assert_eq!(
            parsed,
            [
                ("127.0.0.1", 43595),
                ("example.test", 43594),
                ("::1", 1),
                ("::1", 43594),
                ("127.0.0.1", 2)
            ]
        );
        assert!(host_and_port("host:port").is_err());
    }

    #[test]
    fn a_route_back_to_a_listener_is_refused_with_both_fixes() {
        for (listen, upstream) in [("127.0.0.1:7", "localhost:7"), ("0.0.0.0:7", "127.0.0.1:7")] {
            let error = Route::listen(vec![Route::new(listen, upstream).unwrap()])
                .unwrap_err()
                .to_string();
            assert!(
                error.contains("leads back")
                    && error.contains("move the server")
                    && error.contains("point the client")
            );
        }
    }
}
