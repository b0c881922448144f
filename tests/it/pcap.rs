//! TCP connections out of packet captures.

use std::collections::BTreeMap;
use std::fs;

use etherparse::PacketBuilder;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use runetap::import::pcap::{self, EventKind, Summary};

use crate::cache::damage;
use crate::support::shared;

const RAW_IP: u32 = 101;
const CLIENT: bool = true;
const SERVER: bool = false;

/// An IPv4 packet between ports 40000 and 43594. `flags` has S, F and R, and `ack` sets A.
fn packet(
    from_client: bool,
    flags: &str,
    sequence: u32,
    ack: Option<u32>,
    payload: &[u8],
) -> Vec<u8> {
    let ports = if from_client {
        (40000, 43594)
    } else {
        (43594, 40000)
    };
    let mut header = etherparse::TcpHeader::new(ports.0, ports.1, sequence, 1000);
    [header.syn, header.fin, header.rst] = ['S', 'F', 'R'].map(|flag| flags.contains(flag));
    (header.ack, header.acknowledgment_number) = (ack.is_some(), ack.unwrap_or(0));
    let mut bytes = Vec::new();
    PacketBuilder::ipv4([127, 0, 0, 1], [127, 0, 0, 1], 64)
        .tcp_header(header)
        .write(&mut bytes, payload)
        .unwrap();
    bytes
}

fn data(from_client: bool, sequence: u32, payload: &[u8]) -> Vec<u8> {
    packet(from_client, "", sequence, None, payload)
}

/// A big-endian pcap file with a frame each second.
fn file(link: u32, snap_length: usize, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = [0xa1b2_c3d4, 0x0002_0004, 0, 0, snap_length as u32, link]
        .map(u32::to_be_bytes)
        .concat();
    for (second, frame) in frames.iter().enumerate() {
        let kept = frame.len().min(snap_length);
        bytes.extend(
            [second, 0, kept, frame.len()]
                .map(|field| (field as u32).to_be_bytes())
                .concat(),
        );
        bytes.extend(&frame[..kept]);
    }
    bytes
}

/// The events in short: `>` is from the client, `<` from the server.
fn story(file: &[u8]) -> (String, Summary) {
    let mut told = Vec::new();
    let arrow = |from_client| if from_client { '>' } else { '<' };
    let summary = pcap::read(file, |event| {
        told.push(match event.kind {
            EventKind::Open {
                server, seen_start, ..
            } => {
                format!(
                    "{}{}:{}",
                    if seen_start { "open" } else { "join" },
                    event.stream,
                    server.port()
                )
            }
            EventKind::Data { from_client, bytes } => {
                format!("{}{}", arrow(from_client), bytes.escape_ascii())
            }
            EventKind::Gap {
                from_client,
                length,
            } => format!("{}gap{length}", arrow(from_client)),
            EventKind::Close { from_client, reset } => {
                format!(
                    "{}{}",
                    arrow(from_client),
                    if reset { "rst" } else { "fin" }
                )
            }
        });
        Ok(())
    });
    (told.join(" "), summary.unwrap())
}

fn told(packets: &[Vec<u8>]) -> String {
    story(&file(RAW_IP, 65535, packets)).0
}

fn streams(file: &[u8]) -> (BTreeMap<(u64, bool), Vec<u8>>, Summary) {
    let mut streams = BTreeMap::<_, Vec<u8>>::new();
    let summary = pcap::read(file, |event| {
        if let EventKind::Data { from_client, bytes } = event.kind {
            streams
                .entry((event.stream, from_client))
                .or_default()
                .extend(bytes);
        }
        Ok(())
    });
    (streams, summary.unwrap())
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn a_real_capture_holds_the_bytes_that_were_recorded() {
    let case = shared("conformance/cases/osrs-1-play");
    let (streams, summary) = streams(&fs::read(case.join("traffic.pcap")).unwrap());
    assert_eq!((streams.len(), summary.warnings()), (6, vec![]));
    for ((stream, from_client), bytes) in streams {
        let name = format!(
            "{stream}.{}.bin",
            if from_client { "client" } else { "server" }
        );
        assert!(bytes == fs::read(case.join(&name)).unwrap(), "{name}");
    }
}

#[test]
fn any_order_repeats_and_overlaps_give_the_same_bytes_across_the_wrap() {
    let random = &mut StdRng::seed_from_u64(43594);
    for _ in 0..200 {
        let sent: Vec<u8> = (0..300).map(|_| random.random()).collect();
        let start = u32::MAX - random.random_range(0..300);
        let mut packets = vec![
            packet(CLIENT, "S", start - 1, None, &[]),
            packet(CLIENT, "F", start.wrapping_add(300), None, &[]),
        ];
        for from in (0..300)
            .step_by(20)
            .chain((0..10).map(|_| random.random_range(0..300)))
            .collect::<Vec<usize>>()
        {
            let to = (from + random.random_range(20..60)).min(300);
            packets.push(data(
                CLIENT,
                start.wrapping_add(from as u32),
                &sent[from..to],
            ));
        }
        packets[1..].shuffle(random);
        let (streams, summary) = streams(&file(RAW_IP, 65535, &packets));
        assert_eq!(
            (&streams[&(1, CLIENT)], summary.gaps, summary.streams),
            (&sent, 0, 1)
        );
        assert!(told(&packets).ends_with(">fin"));
    }
}

#[test]
fn a_hole_is_a_gap_once_it_is_acknowledged_or_the_file_ends() {
    let lost = |ack| {
        [
            data(CLIENT, 1, b"a"),
            data(CLIENT, 5, b"e"),
            packet(SERVER, "", 1, Some(ack), b"x"),
        ]
    };
    assert_eq!(told(&lost(6)), "join1:43594 >a >gap3 >e <x");
    assert_eq!(told(&lost(2)), "join1:43594 >a <x >gap3 >e");
    assert_eq!(
        told(&[data(SERVER, 1, b"a"), packet(SERVER, "F", 4, None, &[])]),
        "join1:43594 <a <gap2 <fin"
    );
}

#[test]
fn a_hole_holds_back_only_so_much() {
    let mut packets = vec![data(SERVER, 0, b"a")];
    packets.extend((0..300).map(|index| data(SERVER, 2 + index * 60_000, &[0; 60_000])));
    packets.push(data(SERVER, 1, b"b"));
    let (streams, summary) = streams(&file(RAW_IP, 65535, &packets));
    assert_eq!(
        (streams[&(1, SERVER)].len(), summary.gaps),
        (1 + 300 * 60_000, 1)
    );
}

#[test]
fn ports_are_used_again_and_late_repeats_open_nothing() {
    let syn = |sequence| packet(CLIENT, "S", sequence, None, &[]);
    let hello = data(CLIENT, 11, b"a");
    let reset = packet(SERVER, "R", 0, None, &[]);
    let packets = [
        syn(10),
        syn(10),
        hello.clone(),
        reset,
        hello,
        syn(70),
        data(CLIENT, 71, b"b"),
        syn(5),
    ];
    assert_eq!(
        told(&packets),
        "open1:43594 >a <rst open2:43594 >b >fin <fin open3:43594"
    );
    let missed_syn = [
        packet(SERVER, "S", 90, Some(11), &[]),
        data(CLIENT, 12, b"b"),
        data(CLIENT, 11, b"a"),
    ];
    assert_eq!(told(&missed_syn), "open1:43594 >a >b");
}

#[test]
fn every_link_type_padding_offload_and_ipv6() {
    let v4 = data(CLIENT, 1, b"hi");
    let offloaded = [&v4[..2], &[0, 0], &v4[4..]].concat();
    let mut v6 = Vec::new();
    PacketBuilder::ipv6([1; 16], [2; 16], 64)
        .tcp(43594, 1025, 1, 1000)
        .write(&mut v6, b"hi")
        .unwrap();
    for (link, frame) in [
        (1, [&[0; 12][..], &[8, 0], &v4, &[0; 4]].concat()),
        (
            1,
            [
                &[0; 12][..],
                &[0x88, 0xa8, 0, 1, 0x81, 0, 0, 2, 8, 0],
                &offloaded,
            ]
            .concat(),
        ),
        (0, [&[2, 0, 0, 0][..], &v4].concat()),
        (108, [&[0, 0, 0, 2][..], &v4].concat()),
        (113, [&[0; 14][..], &[8, 0], &v4].concat()),
        (276, [&[8, 0][..], &[0; 18], &v4].concat()),
    ] {
        assert_eq!(
            story(&file(link, 65535, &[frame])).0,
            "join1:43594 >hi",
            "{link}"
        );
    }
    assert_eq!(told(&[v6]), "join1:43594 <hi");
    assert!(
        pcap::read(&file(127, 65535, &[v4])[..], |_| Ok(()))
            .unwrap_err()
            .to_string()
            .contains("link type is 127")
    );
}

#[test]
fn snapped_packets_and_a_cut_file_say_so() {
    let whole = file(
        RAW_IP,
        43,
        &[
            data(CLIENT, 1, b"abcde"),
            data(CLIENT, 6, b"f"),
            data(CLIENT, 7, b"g"),
        ],
    );
    let (told, summary) = story(&whole[..whole.len() - 1]);
    assert_eq!(told, "join1:43594 >abc >gap2 >f");
    assert_eq!(
        summary,
        Summary {
            packets: 2,
            streams: 1,
            gaps: 1,
            snapped: 1,
            unreadable: 0,
            cut_short: true
        }
    );
}

fn pcapng(frames: &[Vec<u8>]) -> Vec<u8> {
    let block = |kind: u32, fields: &[u32], frame: &[u8]| {
        let mut body: Vec<u8> = fields
            .iter()
            .flat_map(|field| field.to_le_bytes())
            .chain(frame.to_vec())
            .collect();
        body.resize(body.len().next_multiple_of(4), 0);
        let length = (body.len() as u32 + 12).to_le_bytes();
        [&kind.to_le_bytes()[..], &length, &body, &length].concat()
    };
    let mut blocks = vec![block(
        0x0a0d_0d0a,
        &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX],
        &[],
    )];
    // The second interface counts time in nanoseconds.
    blocks.extend([
        block(1, &[1, 0], &[]),
        block(1, &[RAW_IP, 0, 0x0001_0009, 9, 0], &[]),
    ]);
    blocks.extend(frames.iter().map(|frame| {
        block(
            6,
            &[1, 0, 7000, frame.len() as u32, frame.len() as u32],
            frame,
        )
    }));
    blocks.concat()
}

#[test]
fn each_pcapng_interface_has_its_link_type_and_clock() {
    let bytes = pcapng(&[data(CLIENT, 1, b"hi")]);
    assert_eq!(story(&bytes).0, "join1:43594 >hi");
    let at_7_us = |event: pcap::Event| {
        assert_eq!(event.unix_us, 7);
        Ok(())
    };
    pcap::read(&bytes[..], at_7_us).unwrap();
    assert!(pcap::sniff(&bytes) && !pcap::sniff(b"{\"type\""));
}

#[test]
fn damaged_captures_never_panic() {
    let random = &mut StdRng::seed_from_u64(7);
    let packets = [
        packet(CLIENT, "S", 0, None, &[]),
        data(CLIENT, 3, b"c"),
        packet(SERVER, "F", 9, Some(4), b"xy"),
    ];
    let files = [file(RAW_IP, 41, &packets), pcapng(&packets)];
    let read = (0..1000)
        .filter(|round| pcap::read(&damage(&files[round % 2], random)[..], |_| Ok(())).is_ok());
    assert!(read.count() > 500);
}

fn one_exchange() -> Vec<Vec<u8>> {
    vec![
        packet(CLIENT, "S", 100, None, b""),
        packet(SERVER, "S", 500, Some(101), b""),
        data(CLIENT, 101, b"hi"),
        packet(CLIENT, "F", 103, Some(501), b""),
        packet(SERVER, "F", 501, Some(104), b""),
    ]
}

const ONE_EXCHANGE: &str = "open1:43594 >hi >fin <fin";

#[test]
fn a_connection_that_two_interfaces_recorded_is_read_once() {
    assert_eq!(
        told(&[one_exchange(), one_exchange()].concat()),
        ONE_EXCHANGE
    );
}

#[test]
fn pktap_and_pppoe_frames_are_read() {
    let pktap = [
        [108u32, 1, RAW_IP].map(u32::to_le_bytes).concat(),
        vec![0; 96],
    ]
    .concat();
    let pppoe = [&[0; 12][..], &[0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x21]].concat();
    for (link, header) in [(258, pktap), (1, pppoe)] {
        let frames: Vec<_> = one_exchange()
            .iter()
            .map(|packet| [&header[..], packet].concat())
            .collect();
        assert_eq!(story(&file(link, 65535, &frames)).0, ONE_EXCHANGE, "{link}");
    }
}

#[test]
fn a_pcapng_may_have_any_text_in_its_options_and_any_resolution() {
    let padded = |bytes: &[u8]| {
        [
            bytes,
            &[0; 3][..bytes.len().next_multiple_of(4) - bytes.len()],
        ]
        .concat()
    };
    let words = |words: &[u32]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect::<Vec<_>>()
    };
    let block = |kind: u32, body: Vec<u8>| {
        let length = body.len() as u32 + 12;
        [words(&[kind, length]), body, words(&[length])].concat()
    };
    let option = |code: u32, value: &[u8]| {
        [words(&[code | (value.len() as u32) << 16]), padded(value)].concat()
    };
    for (resolution, per_second) in [(12, 1_000_000_000_000), (0x80 | 32, 1u64 << 32)] {
        let mut file = block(
            0x0a0d_0d0a,
            [
                words(&[0x1a2b_3c4d, 1, u32::MAX, u32::MAX]),
                option(1, b"\xe4\xf6"),
            ]
            .concat(),
        );
        file.extend(block(
            1,
            [
                words(&[RAW_IP, 0]),
                option(3, b"Intel\xae"),
                option(9, &[resolution]),
            ]
            .concat(),
        ));
        for (second, frame) in (0..).zip(one_exchange()) {
            let time = second * per_second;
            let length = frame.len() as u32;
            file.extend(block(
                6,
                [
                    words(&[0, (time >> 32) as u32, time as u32, length, length]),
                    padded(&frame),
                ]
                .concat(),
            ));
        }
        assert_eq!(story(&file).0, ONE_EXCHANGE);
        let mut last_us = 0;
        let note_time = |event: pcap::Event| {
            last_us = event.unix_us;
            Ok(())
        };
        pcap::read(&file[..], note_time).unwrap();
        assert_eq!(last_us, 4_000_000);
    }
}
