//! Reads the TCP connections of a pcap or pcapng file.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use etherparse::{IpNumber, LaxIpSlice, TcpSlice};
use pcap_file::pcap::{PcapReadError, PcapReader, PcapTsResolution};

use super::link::{self, Payload};
use super::pcapng::{self, Block};
pub use super::tcp::{Event, EventKind};
use super::tcp::{Reassembler, Segment};

const PCAPNG_MAGIC: [u8; 4] = pcapng::SECTION_HEADER.to_be_bytes();
/// With times in microseconds, and in nanoseconds.
const PCAP_MAGICS: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Of any protocol.
    pub packets: u64,
    pub streams: u64,
    pub gaps: u64,
    /// Packets of which the capture kept only the start.
    pub snapped: u64,
    /// Packets of an unknown link type, or in a damaged block.
    pub unreadable: u64,
    /// The file ends, or is damaged, in the middle of a packet. All before that was read.
    pub cut_short: bool,
}

impl Summary {
    /// What the user should know about the file, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let Self {
            packets,
            gaps,
            snapped,
            unreadable,
            ..
        } = self;
        let warnings = [
            (
                self.cut_short,
                format!(
                    "the file is cut short or damaged after packet {packets}; all before it was read"
                ),
            ),
            (
                *snapped > 0,
                format!(
                    "the snap length cut off {snapped} of {packets} packets; capture again with `-s 0`"
                ),
            ),
            (
                *gaps > 0,
                format!("the capture lacks bytes that were sent (gaps: {gaps})"),
            ),
            (
                *unreadable > 0,
                format!("{unreadable} of {packets} packets are damaged or of an unknown link type"),
            ),
        ];
        warnings
            .into_iter()
            .filter_map(|(applies, warning)| applies.then_some(warning))
            .collect()
    }
}

/// Whether a file that starts with these bytes is pcap or pcapng.
pub fn sniff(first_bytes: &[u8]) -> bool {
    first_bytes.first_chunk().is_some_and(|&magic| {
        let either_order = [u32::from_be_bytes(magic), u32::from_le_bytes(magic)];
        magic == PCAPNG_MAGIC || either_order.iter().any(|magic| PCAP_MAGICS.contains(magic))
    })
}

/// Calls `each` with what happens on every TCP connection, in file order. `input` needs no buffering.
pub fn read(mut input: impl Read, mut each: impl FnMut(Event) -> Result<()>) -> Result<Summary> {
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic)?;
    ensure!(
        sniff(&magic),
        "it is neither pcap nor pcapng; in Wireshark, save it as one of them"
    );

    let mut gaps = 0;
    let mut count_gaps = |event: Event| {
        gaps += u64::from(matches!(event.kind, EventKind::Gap { .. }));
        each(event)
    };
    let mut frames = Frames {
        tcp: Reassembler::new(&mut count_gaps),
        summary: Summary::default(),
        unknown_link: None,
    };
    let input = magic.chain(input);
    if magic == PCAPNG_MAGIC {
        frames.read_pcapng(input)
    } else {
        frames.read_pcap(input)
    }?;

    let Frames {
        tcp,
        summary,
        unknown_link,
    } = frames;
    if let Some(link) = unknown_link
        && summary.unreadable == summary.packets
    {
        bail!(
            "its link type is {link}, which runetap does not read; capture on an Ethernet or loopback interface"
        );
    }
    Ok(Summary {
        streams: tcp.finish()?,
        gaps,
        ..summary
    })
}

struct Frames<'a> {
    tcp: Reassembler<'a>,
    summary: Summary,
    unknown_link: Option<u32>,
}

impl Frames<'_> {
    fn read_pcap(&mut self, input: impl Read) -> Result<()> {
        let mut reader =
            PcapReader::new(input).context("its pcap header is cut short or damaged")?;
        let header = reader.header();
        // The bits above the link type describe a checksum after each frame.
        let link = u32::from(header.datalink) & 0xffff;
        let per_us = if header.ts_resolution == PcapTsResolution::NanoSecond {
            1000
        } else {
            1
        };
        while let Some(packet) = reader.next_raw_packet() {
            let packet = match packet {
                Ok(packet) => packet,
                Err(PcapReadError::Io(error)) => return self.stop(error),
                Err(_) => return self.stop(ErrorKind::UnexpectedEof.into()),
            };
            let unix_us = u64::from(packet.ts_sec) * 1_000_000 + u64::from(packet.ts_frac / per_us);
            self.push(link, unix_us, &packet.data, packet.orig_len)?;
        }
        Ok(())
    }

    fn read_pcapng(&mut self, input: impl Read) -> Result<()> {
        let mut reader = pcapng::Reader::new(input);
        reader
            .next_block()
            .context("its pcapng header is cut short or damaged")?;
        let mut unix_us = 0;
        loop {
            match reader.next_block() {
                Ok(Some(Block::Packet(packet))) => {
                    unix_us = packet.unix_us.unwrap_or(unix_us);
                    self.push(
                        packet.link_type,
                        unix_us,
                        packet.frame,
                        packet.original_length,
                    )?;
                }
                Ok(Some(Block::Unreadable)) => {
                    self.summary.packets += 1;
                    self.summary.unreadable += 1;
                }
                Ok(Some(Block::Other)) => {}
                Ok(None) => return Ok(()),
                Err(error) => return self.stop(error),
            }
        }
    }

    fn stop(&mut self, error: io::Error) -> Result<()> {
        self.summary.cut_short = error.kind() == ErrorKind::UnexpectedEof;
        if self.summary.cut_short {
            Ok(())
        } else {
            Err(error.into())
        }
    }

    fn push(&mut self, link: u32, unix_us: u64, frame: &[u8], original_length: u32) -> Result<()> {
        let snapped = original_length.saturating_sub(frame.len() as u32);
        self.summary.packets += 1;
        self.summary.snapped += u64::from(snapped > 0);
        match link::payload(link, frame) {
            Payload::Ip(packet) => {
                segment(packet, snapped).map_or(Ok(()), |segment| self.tcp.push(unix_us, &segment))
            }
            Payload::Other => Ok(()),
            Payload::UnknownLinkType => {
                self.summary.unreadable += 1;
                self.unknown_link = Some(link);
                Ok(())
            }
        }
    }
}

/// The TCP segment in an IP packet that lost `snapped` bytes. Fragments are skipped, and so show as gaps.
fn segment(packet: &[u8], snapped: u32) -> Option<Segment<'_>> {
    let (ip, _) = LaxIpSlice::from_slice(packet).ok()?;
    let payload = ip.payload();
    if payload.ip_number != IpNumber::TCP || payload.fragmented {
        return None;
    }
    let tcp = TcpSlice::from_slice(payload.payload).ok()?;
    // With segmentation offload the length is still 0 when the packet is captured.
    let declared = match &ip {
        LaxIpSlice::Ipv4(ip) => Some(ip.header().total_len().into()).filter(|&length| length > 0),
        LaxIpSlice::Ipv6(ip) => {
            Some(u32::from(ip.header().payload_length()) + 40).filter(|&length| length > 40)
        }
    };
    Some(Segment {
        source: SocketAddr::new(ip.source_addr(), tcp.source_port()),
        destination: SocketAddr::new(ip.destination_addr(), tcp.destination_port()),
        sequence: tcp.sequence_number(),
        acknowledged: tcp.ack().then(|| tcp.acknowledgment_number()),
        syn: tcp.syn(),
        fin: tcp.fin(),
        reset: tcp.rst(),
        payload: tcp.payload(),
        snapped: declared.map_or(snapped, |length| length.saturating_sub(packet.len() as u32)),
    })
}
