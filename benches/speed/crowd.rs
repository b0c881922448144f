//! Many connections: 2,000 players at once, and a million packets over connections that come and go.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use runetap::crypto::Key;
use runetap::wire::{BySide, Side};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::relays::{self, Relay};
use crate::support::{LogIn, SERVER_KEY, Turns, decode, packets, settings};
use crate::{memory, quantile, traffic};

const PLAYERS: usize = 2000;
const TICKS: usize = 10;
const VARPS_A_TICK: usize = 20;

pub fn run(folder: &Path) {
    let own = Key::generate(1024).unwrap();
    own.save_pair(&folder.join("keys"), false).unwrap();
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&upstream).listen(4096).unwrap();
    let ours = relays::ours(folder, &upstream, &relays::PRIVATE_KEY);
    for mut relay in relays::haproxy(folder, &upstream).into_iter().chain([ours]) {
        // Through runetap, every login is swapped.
        let key = if relay.name == "runetap" {
            own.public()
        } else {
            SERVER_KEY.public()
        };
        let player = |number| {
            traffic::varps(
                TICKS * VARPS_A_TICK,
                VARPS_A_TICK,
                LogIn {
                    username: format!("p{number}"),
                    key: Some(key.clone()),
                    ..LogIn::default()
                },
            )
        };
        let players = (0..PLAYERS).map(|number| player(number).turns).collect();
        let BySide([mut client, mut server]) =
            relay.connect(&upstream, &vec![(Side::Client, vec![0])]);
        let done = AtomicBool::new(false);
        let (logins, mut trips) = std::thread::scope(|scope| {
            let bystander = scope.spawn(|| {
                let mut trips = Vec::new();
                while !done.load(Ordering::Relaxed) {
                    let started = Instant::now();
                    client
                        .write_all(&[0])
                        .and_then(|()| server.read_exact(&mut [0]))
                        .unwrap();
                    server
                        .write_all(&[0])
                        .and_then(|()| client.read_exact(&mut [0]))
                        .unwrap();
                    trips.push(started.elapsed().as_secs_f64() * 1e3);
                    std::thread::sleep(Duration::from_millis(2));
                }
                trips
            });
            let logins = crowd(&relay, &upstream, players);
            done.store(true, Ordering::Relaxed);
            (logins, bystander.join().unwrap())
        });
        let peak = relay
            .process
            .as_ref()
            .and_then(|process| memory(process.id(), "VmHWM"))
            .unwrap_or(f64::NAN);
        let p99 = quantile(&mut trips, 0.99);
        let worst = quantile(&mut trips, 1.0);
        println!(
            "  {:<8} all in after {logins:.2} s, {peak:.0} MB; a bystander's round trip: p99 {p99:.1} ms, worst {worst:.1} ms",
            relay.name
        );
        relay.stop();
    }
    println!(
        "  runetap recorded {} of {} packets",
        relays::recorded(folder, "packet"),
        PLAYERS * TICKS * VARPS_A_TICK
    );
}

/// Gives the seconds until the last player was in. All share a seed, so that the server's side is the same for each.
fn crowd(relay: &Relay, upstream: &TcpListener, players: Vec<Turns>) -> f64 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    upstream.set_nonblocking(true).unwrap();
    let seconds = runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(upstream.try_clone().unwrap()).unwrap();
        let script = Arc::new(players[0].clone());
        let started = Instant::now();
        let mut clients = JoinSet::new();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, script.clone()));
            }
        });
        for turns in players {
            let address = relay.address;
            clients.spawn(async move {
                let mut socket = TcpStream::connect(address).await.unwrap();
                let mut admitted = 0.0;
                for (index, (from, bytes)) in turns.iter().enumerate() {
                    if *from == Side::Client {
                        socket.write_all(bytes).await.unwrap();
                    } else {
                        let mut got = vec![0; bytes.len()];
                        socket.read_exact(&mut got).await.unwrap();
                        assert_eq!(&got, bytes);
                    }
                    admitted = if index == 3 {
                        started.elapsed().as_secs_f64()
                    } else {
                        admitted
                    };
                }
                admitted
            });
        }
        clients.join_all().await.into_iter().fold(0.0, f64::max)
    });
    upstream.set_nonblocking(false).unwrap();
    seconds
}

async fn serve(mut socket: TcpStream, script: Arc<Turns>) -> std::io::Result<()> {
    socket.read_u8().await?;
    socket.write_all(&script[1].1).await?;
    let _opcode = socket.read_u8().await?;
    let length = socket.read_u16().await?;
    socket.read_exact(&mut vec![0; length.into()]).await?;
    for (_, bytes) in &script[3..] {
        socket.write_all(bytes).await?;
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    Ok(())
}

pub fn soak(folder: &Path) {
    let sessions: Vec<_> = (0..20).map(|seed| traffic::mixed(seed).turns).collect();
    let per_round = packets(&decode(settings(), &sessions)).len();
    let rounds = 1_000_000usize.div_ceil(per_round);
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut relay = relays::ours(folder, &upstream, &relays::PRIVATE_KEY);
    let mut resident = Vec::new();
    for _ in 0..rounds {
        let mut open: Vec<_> = sessions
            .iter()
            .map(|turns| relay.connect(&upstream, &turns[..1].to_vec()))
            .collect();
        for index in 1..sessions[0].len() {
            for (ends, (from, bytes)) in open
                .iter_mut()
                .zip(sessions.iter().map(|turns| &turns[index]))
            {
                let mut got = vec![0; bytes.len()];
                ends[*from]
                    .write_all(bytes)
                    .and_then(|()| ends[from.other()].read_exact(&mut got))
                    .unwrap();
                assert!(&got == bytes, "the relay changed a byte");
            }
        }
        resident.extend(
            relay
                .process
                .as_ref()
                .and_then(|process| memory(process.id(), "VmRSS")),
        );
    }
    relay.stop();
    println!(
        "  {} connections, {} of {} packets recorded, every byte equal",
        rounds * 20,
        relays::recorded(folder, "packet"),
        rounds * per_round
    );
    let quarters = (1..=4)
        .filter_map(|quarter| resident.get(rounds * quarter / 4 - 1))
        .map(|megabytes| format!("{megabytes:.0}"));
    println!(
        "  memory after each quarter: {} MB",
        quarters.collect::<Vec<_>>().join(", ")
    );
}
